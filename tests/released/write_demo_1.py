"""Writes `version_1/demo/` with the released code: a copy of its demo that has two threads.

Run it with a checkout of commit 223e49d as the working directory and on PYTHONPATH.
"""

import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.terminal import Terminal

OUT = Path(__file__).with_name("version_1") / "demo"


def write(home):
    os.environ |= {"OPENAI_API_KEY": "", "HOME": str(home), "XDG_DATA_HOME": str(home)}
    with Terminal("demo") as terminal:
        terminal.see("ready", "Deploy to staging")
        terminal.submit("Which products are low on stock?")
        terminal.see("Salt cellar", " out")
        terminal.read_for(2)
        terminal.send("\x0e")
        terminal.see("new thread")
        terminal.submit("Deploy to production")
        terminal.see("Tab, then:")
        terminal.read_for(2)
    demo = home / "b4tui/demo"
    files = (path.relative_to(demo) for path in sorted(demo.rglob("*")) if path.is_file())
    texts = {str(name): (demo / name).read_text() for name in files if name.parts[0] != ".b4"}
    (OUT / "state/tui").mkdir(parents=True, exist_ok=True)
    (OUT / "app.json").write_text(json.dumps(texts, indent=2) + "\n")
    for database in (demo / ".b4").rglob("*.sqlite"):
        copy = OUT / "state" / database.relative_to(demo / ".b4")
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
