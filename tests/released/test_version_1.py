"""What 0.1.0 stored opens whole, and the work goes on from there."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.apps import write_app
from tests.support.console import attached, open_screen
from tests.support.postgres import GUIDE_FILES, sql
from tests.support.runtime import Runtime, answers, bash, fault
from tests.support.terminal import run

STORED = Path(__file__).with_name("version_1")
APP = json.loads((STORED / "app.json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def app(request, tmp_path):
    own = {"b4.config.py": 'config = {"approvals": {"grants": "required"}}'}
    if request.param == "postgres":
        database = request.getfixturevalue("postgres_url")
        sql(database, (STORED / "postgres.sql").read_text())
        own = {"b4.config.py": GUIDE_FILES["b4.config.py"], ".env": f"DATABASE_URL={database}\n"}
    app = write_app(tmp_path / "app", {**APP, **own})
    shutil.copytree(STORED / request.param, app.state_dir)
    return app


async def command(app, *arguments):
    done = await asyncio.to_thread(run, *arguments, "--json", cwd=app.root)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def test_waiting_prompts_take_their_answers_and_the_rules_hold(app, llm):
    async with Runtime.serving(app) as runtime:
        for thread, made in (("tool", "deployed"), ("subagent", "made")):
            waiting = await runtime.http.get(f"/threads/{thread}/pending_interrupts")
            [prompt] = waiting.json()["interrupts"]
            forged = answers([prompt | {"grant": "b4ag_" + "x" * 43}], ["once"])
            refused = await runtime.http.post(f"/threads/{thread}/resume", json=forged)
            assert (fault(refused)[1], runtime.file(made)) == ("grant_invalid", None)
            body = answers([prompt], ["once"])
            assert (await runtime.stream("resume", body, thread=thread)).text == "OK."
            assert runtime.file(made) is not None
        llm.queue(bash("git status"))
        assert (await runtime.send(thread="tool")).outcomes == ["completed"]
    assert "acme pays net-30" in llm.requests[-1]["messages"][0]["content"]


async def test_the_console_has_its_threads_draft_log_and_undo(app, llm):
    preferences = Path(os.environ["XDG_CONFIG_HOME"], "b4tui/preferences.json")
    preferences.parent.mkdir(parents=True)
    stored = (STORED / "preferences.json").read_text()
    preferences.write_text(stored.replace("APP_ROOT", str(app.root)))
    [decision] = await command(app, "approvals", "log")
    assert decision["answer"] == "once"

    async with Runtime.serving(app) as runtime:
        target = attached(runtime.http.base_url, app)
        async with open_screen(target, size=(120, 40)) as screen:
            await screen.see("The first release")
            screen.model.threads.open(decision["threadId"])
            await screen.see("ship it", "deployed to a", "Shipped é.", "and then")
            await screen.press("enter")
            await screen.see("OK.")
            assert screen.app.theme == "nord"
    roles = [message["role"] for message in llm.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "tool", "assistant", "user"]

    await command(app, "memory", "undo")
    assert [r["content"] for r in await command(app, "memory", "list")] == ["acme pays net-30"]


async def test_a_memory_export_is_restored_exactly(tmp_path):
    app, backup = write_app(tmp_path / "app", APP), STORED / "memory.jsonl"
    assert (await command(app, "memory", "import", backup))["added"] == 1
    assert run("memory", "export", cwd=app.root).stdout == backup.read_text()
