"""The commands on an app whose threads, grants and rules are in stores of its own."""

import json
import subprocess
import sys

from b4tui.core.app.folder import App
from b4tui.core.approvals.grants import Grant, SqliteGrantStore
from b4tui.core.threads.thread_store import SqliteThreadStore
from tests.support.apps import write_app

CONFIG = """
    from pathlib import Path
    from b4tui.core.app.folder import App
    from b4tui.core.approvals.grants import SqliteGrantStore
    from b4tui.core.threads.thread_store import SqliteThreadStore

    shared = App(Path(__file__).parents[1])
    saved = shared.root / "rules"

    class Rules:
        mode = "interactive"
        def load(self):
            self.allowed = saved.read_text() if saved.exists() else ""
        def match(self, key, candidate):
            return "allow" if f"{key} {candidate}" == self.allowed else "unknown"
        def add_allow(self, key, pattern):
            saved.write_text(f"{key} {pattern}")

    config = {
        "threadsStore": SqliteThreadStore(shared),
        "permissions": {"store": Rules()},
        "approvals": {"grantStore": SqliteGrantStore(shared)},
    }
"""


def test_the_commands_use_the_apps_own_stores_and_never_the_stale_files(tmp_path):
    app = write_app(tmp_path / "app", {"b4.config.py": CONFIG})
    long_ago = "2020-01-01T00:00:00.000Z"
    for place, name in ((App(tmp_path), "own"), (app, "stale")):
        place.make_state_dirs()
        SqliteThreadStore(place).create_thread(name)
        SqliteGrantStore(place).issue(Grant(name, "i", "", "hash", long_ago, voided_at=long_ago))

    def run(line):
        command = [sys.executable, "-m", "b4tui", *line.split()]
        return subprocess.run(command, cwd=app.root, capture_output=True, text=True)

    assert [g["threadId"] for g in json.loads(run("approvals grants --json").stdout)] == ["own"]
    assert run("approvals prune --dry-run").stdout == "The app's own store cannot count.\n"
    assert run("approvals prune").stdout == "pruned: 1\n"
    assert (SqliteGrantStore(App(tmp_path)).count(), SqliteGrantStore(app).count()) == (0, 1)

    assert run("permissions allow tool deploy").returncode == 0
    assert run("permissions test tool deploy").stdout == "allow\nThe app's own store says so.\n"
    for refused in ("deny tool deploy", "undo"):
        assert "has a permissions store of its own" in run(f"permissions {refused}").stderr
    assert not (app.state_dir / "permissions.json").exists()
