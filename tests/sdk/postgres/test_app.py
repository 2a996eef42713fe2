"""The app of `docs/postgres.md`, served by real processes and read by the real commands."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest

from b4tui.runtime.loading.app_loader import load_app
from b4tui.sdk import postgres
from tests.support.apps import write_app
from tests.support.memory import MEMORY_FILE
from tests.support.postgres import GUIDE_FILES, sql
from tests.support.runtime import CHAT, Runtime, answers, calls, fault
from tests.support.supervisor import supervised
from tests.support.terminal import run


def app_on(url, folder):
    files = {"b4.config.py": GUIDE_FILES["b4.config.py"], "src/app/chat/memory.py": MEMORY_FILE}
    return write_app(folder / "app", {**CHAT, **files, ".env": f"DATABASE_URL={url}\n"})


@asynccontextmanager
async def processes(*apps):
    """A runtime process for each app. They boot together."""
    async with AsyncExitStack() as stack:
        booting = [await stack.enter_async_context(supervised(app)) for app in apps]
        runtimes = []
        for app, process in zip(apps, booting, strict=True):
            url = (await process.next("ready")).url
            http = httpx.AsyncClient(base_url=url, timeout=60, trust_env=False)
            runtimes.append(Runtime(app, await stack.enter_async_context(http)))
        yield runtimes


def remembering(value):
    data = {"subject": "acme", "predicate": "terms", "value": value}
    return ("remember", {"data": data, "content": f"acme pays {value}"})


async def test_two_runtimes_share_a_database_that_restarts(server, url, llm, tmp_path):
    async with processes(app_on(url, tmp_path / "1"), app_on(url, tmp_path / "2")) as both:
        first, second = both

        def deployed():
            return "".join(runtime.file("deployed") or "" for runtime in both).split()

        llm.queue(calls(("deploy", {"env": "a"}), remembering("net-30")))
        parked = await first.send("ship \0 \ud83d")
        state = await second.get("/state")
        await asyncio.to_thread(server.restart, signal.SIGQUIT)

        assert await first.get("/state") == await second.get("/state") == state
        assert (await second.get())["status"] == "interrupted"
        [candidate] = (await second.http.get("/memory/candidates")).json()["candidates"]
        await second.http.post(f"/memory/candidates/{candidate['id']}/approve")
        assert (await second.answer(parked, "always")).outcomes == ["completed"]
        replayed = await first.http.post(
            "/threads/t/resume", json=answers(parked.prompts, ["once"])
        )
        assert (fault(replayed), deployed()) == ((409, "stale_interrupt"), ["a"])
        await asyncio.to_thread(server.restart)

        for runtime, env in ((first, "b"), (second, "c")):
            llm.queue(calls(("deploy", {"env": env}), ("recall", {"query": "acme"})))
            events = await runtime.send()
            assert events.outcomes == ["completed", "completed"]
            assert events.results[1]["content"].endswith("acme pays net-30")
        assert sorted(deployed()) == ["a", "b", "c"]
        assert llm.requests[-1]["messages"][1]["content"].startswith("ship \0 ")

        # With the rule revoked it asks again, and both processes are sent the answer at once.
        sql(url, "DELETE FROM b4tui_rules")
        llm.queue(calls(("deploy", {"env": "d"})))
        answer = answers((await second.send()).prompts, ["once"])
        raced = await asyncio.gather(*(r.http.post("/threads/t/resume", json=answer) for r in both))
        assert sorted(response.status_code for response in raced) == [200, 409]
        assert sorted(deployed()) == ["a", "b", "c", "d"]

    decisions = "SELECT consumed_decision FROM b4tui_grants ORDER BY serial"
    assert sql(url, decisions) == [("always",), ("once",)]
    assert sql(url, "SELECT DISTINCT thread_id FROM b4tui_checkpoints") == [("t",)]
    for runtime in both:
        kept = {path.name for path in runtime.app.state_dir.iterdir()}
        assert kept == {".gitignore", "tui", "workspace-name"}


async def test_the_commands_reach_the_stores_with_no_runtime(url, llm, tmp_path):
    app = app_on(url, tmp_path)
    async with processes(app) as [runtime]:
        llm.queue(calls(("deploy", {"env": "a"}), remembering("net-30")))
        await runtime.answer(await runtime.send(), "always")

    def b4(*arguments):
        ended = run(*arguments, cwd=app.root)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout) if "--json" in arguments else ended.stdout

    [thread] = b4("threads", "list", "--json")
    assert (thread["thread_id"], thread["status"]) == ("t", "idle")
    assert b4("permissions", "test", "tool", "deploy").startswith("allow")
    [grant] = b4("approvals", "grants", "--json")
    assert (grant["state"], grant["consumedDecision"]) == ("answered", "always")

    before = sql(url, "SELECT * FROM b4tui_memories")
    [candidate] = b4("memory", "list", "--json")
    assert "(activated)" in b4("memory", "approve", candidate["id"])
    assert sql(url, "SELECT content, status FROM b4tui_memories") == [
        ("acme pays net-30", "active")
    ]
    b4("memory", "undo")
    assert sql(url, "SELECT * FROM b4tui_memories") == before


async def test_an_app_loads_without_its_database_and_its_boot_says_why_not(tmp_path, monkeypatch):
    url = f"postgresql://app:hunter2@/app?host={tmp_path}"
    app = app_on(url, tmp_path)
    monkeypatch.setenv("DATABASE_URL", url)
    assert isinstance(load_app(app).threads, postgres.PostgresThreadStore)
    async with supervised(app) as process:
        detail = (await process.next("failed")).detail
        assert "Cannot connect to Postgres" in detail
        assert "hunter2" not in detail + process.log_text


@pytest.mark.parametrize(
    ("saver", "summary"), [("InMemorySaver()", "6 passed, 1 skipped"), ("Leaky()", "1 failed")]
)
def test_the_guides_contract_passes_a_sound_store_only(tmp_path, saver, summary):
    leaky = "\nclass Leaky(InMemorySaver):\n    def delete_thread(self, thread_id): pass\n"
    source = GUIDE_FILES["test_my_store.py"].replace("InMemorySaver()", saver) + leaky
    (tmp_path / "test_my_store.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
    assert summary in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
