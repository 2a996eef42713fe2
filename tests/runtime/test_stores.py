"""Custom stores, here the built-in ones kept in a folder that several apps share."""

import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from tests.support.apps import write_app
from tests.support.runtime import CHAT, Runtime, bash, calls

SHARED = """
    import sqlite3
    from pathlib import Path
    from langgraph.checkpoint.sqlite import SqliteSaver
    from b4tui.core.app.folder import App
    from b4tui.core.approvals.grants import SqliteGrantStore
    from b4tui.core.threads.thread_store import SqliteThreadStore

    shared = App(Path(__file__).parents[1])
    shared.make_state_dirs()
    saved = shared.root / "rules"

    class Rules:
        mode = "interactive"
        def load(self):
            self.allowed = saved.read_text().splitlines() if saved.exists() else []
        def match(self, key, candidate):
            odd = {"false": "deny", "pwd": True}.get(candidate, "unknown")
            return "allow" if f"{key} {candidate}" in self.allowed else odd
        def add_allow(self, key, pattern):
            saved.write_text(f"{key} {pattern}")

    config = {
        "checkpointer": SqliteSaver(sqlite3.connect(shared.root / "db", check_same_thread=False)),
        "threadsStore": SqliteThreadStore(shared),
        "permissions": {"store": Rules(), "mode": "bypass", "deny": {"tool": ["deploy"]}},
        "approvals": {"grants": "required", "grantStore": SqliteGrantStore(shared)},
    }
"""


async def test_two_runtimes_share_one_set_of_stores(serve, llm, tmp_path, monkeypatch):
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "non-interactive")
    first = await serve({"b4.config.py": SHARED})
    replica = write_app(tmp_path / "replica", {**CHAT, "b4.config.py": SHARED})
    async with Runtime.serving(replica) as second:
        llm.queue(calls(("deploy", {"env": "a"})))
        parked = await first.send()
        assert (await second.get())["status"] == "interrupted"

        assert (await second.answer(parked, "always")).outcomes == ["completed"]

        llm.queue(calls(("deploy", {"env": "b"})))
        assert (await first.send()).outcomes == ["completed"]
        assert (second.file("deployed"), first.file("deployed")) == ("a\n", "b\n")
        assert await first.get("/state") == await second.get("/state")
        assert (await second.http.delete("/threads/t")).status_code == 204
        assert (await first.http.get("/threads/t/state")).status_code == 404
    assert {path.name for path in first.app.state_dir.iterdir()} == {".gitignore", "tui"}


async def test_a_store_can_deny_and_a_nonsense_answer_runs_nothing(serve, llm):
    runtime = await serve({"b4.config.py": SHARED})
    llm.queue(bash("false", "pwd", "echo a b; true"))
    events = await runtime.send()
    assert events.outcomes == ["denied", "failed"]
    assert events.prompts[0]["detail"]["suggestedPatterns"] == ["echo a b; true"]


PARTS = """
from langgraph.checkpoint.base import BaseCheckpointSaver
from b4tui.sdk.stores import GrantStore
class Half(GrantStore):
    issue = get = list_for_thread = consume = void_outstanding = print
class Moody:
    mode = "interactiv"
    load = match = add_allow = print
class Async(Moody):
    async def add_allow(self): pass
"""


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("'threadsStore': {}", "threadsStore: dict lacks create_thread, get_thread, list_threads"),
        ("'threadsStore': Half", "such as Half(), not a class"),
        ("'approvals': {'grantStore': Half()}", "approvals.grantStore: Half lacks prune."),
        (
            "'checkpointer': BaseCheckpointSaver()",
            "lacks get_tuple, put, put_writes, delete_thread.",
        ),
        ("'permissions': {'store': Moody()}", 'Did you mean "interactive"?'),
        ("'permissions': {'store': Async()}", "add_allow must be a plain function"),
    ],
)
def test_an_unfit_instance_fails_the_boot(tmp_path, entry, message):
    with pytest.raises(AppError) as caught:
        load_app(write_app(tmp_path, {**CHAT, "b4.config.py": f"{PARTS}config = {{{entry}}}"}))
    assert message in caught.value.message
    assert caught.value.line == PARTS.count("\n") + 1
