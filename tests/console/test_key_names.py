"""The console's words serve the command line too, so only the screen names keys."""

import re
from pathlib import Path

from b4tui import console
from tests.support.console import open_screen, turn
from tests.support.runtime import calls

KEY = re.compile(r"Ctrl\+(?!C\b)|\bF\d\b|\bEsc\b|\b[Pp]ress \w")


def test_no_file_of_the_console_names_a_key():
    files = Path(console.__file__).parent.rglob("*.py")
    assert [file.name for file in files if KEY.search(file.read_text())] == []


async def test_the_screen_adds_the_key_for_a_next_step(served, llm):
    llm.queue(calls(("writeFile", {"path": "AGENTS.md", "content": "Be brief."})))
    async with open_screen(served) as screen:
        await turn(screen.model, "go")
        await screen.see("which every thread is told. F6 shows the change.")
