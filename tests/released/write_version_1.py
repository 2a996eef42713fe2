"""Writes `version_1/` with the released code: threads, prompts, rules, memory and the journal.

Run it from a checkout of commit 223e49d, with Postgres on PATH, and never against later code:

    python -m pytest -p tests.conftest --noconftest -c pyproject.toml --rootdir . THIS_FILE
"""

import asyncio
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.memory.desk import MEMORY_FILE
from tests.postgres.server import Server
from tests.postgres.test_app import FILES, remembering
from tests.runtime.harness import CHAT, Runtime, bash, calls

from tests.support.apps import write_app
from tests.support.console import attached, open_screen
from tests.support.model_server import Reply
from tests.support.terminal import run

OUT = Path(__file__).with_name("version_1")
APP = {
    **CHAT,
    "src/app/chat/memory.py": MEMORY_FILE,
    "src/app/chat/plan.md": "- [ ] ship\n",
    "src/app/chat/subagents/aide/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", workspace_tools=["runBash"])
    """,
}


async def use(app, llm):
    async def command(*arguments):
        done = await asyncio.to_thread(run, *arguments, cwd=app.root)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async with Runtime.serving(app) as runtime:
        llm.queue(calls(("deploy", {"env": "a"}), remembering("net-30")), Reply("Shipped é.", "Hm"))
        async with open_screen(attached(runtime.http.base_url, app)) as screen:
            await screen.submit("ship it")
            await screen.see("Tab, then:")
            await screen.press("tab")
            await screen.decide("y")
            await screen.see("Shipped é.")
            journal, first = screen.model.services.journal, screen.model.threads.current.thread_id
        journal.rename(first, "The first release")
        journal.save_draft(first, "and then")
        llm.queue(calls(("deploy", {"env": "b"})))
        await runtime.send("ship again", thread="tool")
        llm.queue(calls(("task", {"subagent": "aide", "input": "go"})), bash("touch made"))
        await runtime.send("delegate", thread="subagent")
    await command("permissions", "allow", "bash", "git status")
    [candidate] = json.loads(await command("memory", "list", "--json"))
    await command("memory", "approve", candidate["id"])
    return await command("memory", "export")


def keep(app, name):
    databases = [file for file in app.state_dir.rglob("*.sqlite") if ".lock" not in file.name]
    for file in [*databases, *app.state_dir.glob("permissions.json")]:
        if file.suffix == ".sqlite":
            with closing(sqlite3.connect(file)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        target = OUT / name / file.relative_to(app.state_dir)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)


async def test_sqlite(tmp_path, llm):
    app = write_app(
        tmp_path / "app", {**APP, "b4.config.py": 'config = {"approvals": {"grants": "required"}}'}
    )
    exported = await use(app, llm)
    keep(app, "sqlite")
    (OUT / "app.json").write_text(json.dumps(APP, indent=2) + "\n")
    (OUT / "memory.jsonl").write_text(exported)
    async with (
        Runtime.serving(app) as runtime,
        open_screen(attached(runtime.http.base_url, app)) as screen,
    ):
        screen.app.theme = "nord"
        await screen.press("f3")
    preferences = (Path.home() / "config/b4tui/preferences.json").read_text()
    (OUT / "preferences.json").write_text(preferences.replace(str(app.root), "APP_ROOT"))


async def test_postgres(tmp_path, llm):
    with Server.running() as server:
        url = server.new_database()
        own = {"b4.config.py": FILES["b4.config.py"], ".env": f"DATABASE_URL={url}\n"}
        app = write_app(tmp_path / "app", {**APP, **own})
        await use(app, llm)
        keep(app, "postgres")
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
        statements = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*\n|^\n", "", dump)
        (OUT / "postgres.sql").write_text(statements)
