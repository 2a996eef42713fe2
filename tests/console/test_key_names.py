"""The console's words serve the command line too, so only the screen names keys."""

import re
from pathlib import Path

from b4tui import console

KEY = re.compile(r"Ctrl\+(?!C\b)|\bF\d\b|\bEsc\b|\b[Pp]ress \w")


def test_no_file_of_the_console_names_a_key():
    files = Path(console.__file__).parent.rglob("*.py")
    assert [file.name for file in files if KEY.search(file.read_text())] == []
