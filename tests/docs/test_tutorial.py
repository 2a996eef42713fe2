"""The tutorial's own commands, files and keys, on the real program in a terminal."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock
from tests.support.terminal import Terminal, run

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
STEP = re.compile(
    r"^```sh\n(?P<commands>(?s:.*?))^```"
    r"|^Save this as `(?P<file>.+)`:\n\n```python\n(?P<code>(?s:.*?))^```"
    r"|^\| (?!Do )(?P<do>.+) \| (?P<see>.+) \|$",
    re.MULTILINE,
)
KEYS = {
    "Enter": "\r",
    "Esc": "\x1b",
    "Ctrl+N": "\x0e",
    "F2": "\x1bOQ",
    "F4": "\x1bOS",
    "F10": "\x1b[21~",
}


class Reader:
    """Does what the page says."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.console = folder, stack, None

    def command(self, line):
        match shlex.split(line):
            case ["cd", name]:
                self.folder /= name
            case ["b4tui", "inspect"]:
                self.console = self.stack.enter_context(Terminal("inspect", cwd=self.folder))
                self.console.see("● ready", "/chat")
            case [program, *arguments]:
                ran = run(*arguments, cwd=self.folder)
                assert (program, ran.returncode) == ("b4tui", 0), ran.stdout + ran.stderr

    def save(self, file, code):
        state = OwnershipLock(App(self.folder)).read
        loads = state().loads
        (self.folder / file).write_text(code)
        self.console.until(lambda: (now := state()).loads > loads and now.phase == "ready")

    def do(self, action):
        console = self.console
        for text, key, twice in re.findall(r"`(.+?)`|(?<= )([A-Z][\w+]+)( twice)?", action):
            if key == "Tab":
                console.answer()
            elif key:
                for _ in range(2 if twice else 1):
                    console.decide(KEYS[key])
            elif len(text) == 1:
                console.decide(text)
            else:
                console.send(text)
                console.see(f"❯ {text}")


def test_every_step_gives_what_the_page_says(tmp_path):
    page = PAGE.read_text()
    steps = list(STEP.finditer(page))
    assert sum(not step["do"] for step in steps) == page.count("```") / 2

    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for step in steps:
            if step["commands"]:
                for line in step["commands"].splitlines():
                    reader.command(line)
            elif step["file"]:
                reader.save(step["file"], step["code"])
            else:
                reader.do(step["do"])
                shown = re.findall(r"`(.+?)`", step["see"])
                assert shown, step["see"]
                reader.console.see(*shown)
        assert "cannot run" not in reader.console.text

    notes = (reader.folder / "workspace/notes.txt").read_text().splitlines()
    assert notes == ["Buy clay", "Fire the kiln", "Order glaze", "Wrap the vases", "Sweep up"]
