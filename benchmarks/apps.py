"""Apps to measure on. Each is in the home folder that the suite makes for itself."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from b4tui.core.app.folder import App
from tests.support import garden_app
from tests.support.apps import write_app, write_files

AGENT = """
from b4tui.sdk import Agent, Reply, ScriptedModel
agent = Agent(ScriptedModel(lambda messages: Reply("Hello")))
"""


def python_app(files: dict[str, str] | None = None) -> App:
    root = Path(tempfile.mkdtemp(dir=Path.home()))
    return write_app(root, {"src/app/chat/index.py": AGENT, **(files or {})})


def node_app(model_url: str = "http://127.0.0.1:9") -> App | None:
    """With the packages of the app that B4TUI_NODE_APP names, if it names one."""
    if not (installed := os.environ.get("B4TUI_NODE_APP")):
        return None
    files = garden_app.FILES | {".env": garden_app.env_file(model_url)}
    root = write_files(Path(tempfile.mkdtemp(dir=Path.home())), files)
    (root / "node_modules").symlink_to(Path(installed, "node_modules").resolve())
    return App(root, "node")


def command_ms(app: App, *command: object, rounds: int = 5) -> float:
    """After a first run, which may evaluate the config."""

    def once() -> float:
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), cwd=app.root, capture_output=True, check=True)
        return (time.perf_counter() - began) * 1000

    once()
    return median(once() for _ in range(rounds))
