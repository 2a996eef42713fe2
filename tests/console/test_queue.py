"""What is sent, in what order, and what comes back to the user instead."""

import threading

import pytest

from b4tui.console.session.target import Target
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import MASK
from b4tui.core.threads.thread_store import SqliteThreadStore
from tests.support.console import attached, open_model, turn
from tests.support.recordings import exchange, replaying
from tests.support.runtime import Runtime, bash, connect, say
from tests.support.waiting import eventually


@pytest.fixture
def held():
    """A reply that stalls until the test is over."""
    release = threading.Event()

    def reply():
        yield {"content": "Working."}
        release.wait(30)

    yield reply()
    release.set()


def asked(llm):
    return [m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "user"]


async def test_a_stop_during_the_denials_keeps_the_message(served, llm, held):
    llm.queue(bash("touch a"), held)
    async with open_model(served) as model:
        conversation = await turn(model, "one")
        model.threads.send("two")
        await eventually(lambda: len(llm.requests) == 2)
        conversation.stop()
        await conversation.wait()
    assert (asked(llm), conversation.draft) == (["one"], "two")


async def test_messages_go_in_the_order_that_they_were_written(served, llm):
    llm.queue(bash("touch a"))
    async with open_model(served) as model:
        model.threads.send("one")
        await turn(model, "two")
        await turn(model, "three")
    assert asked(llm) == ["one", "two", "three"]


async def test_nothing_follows_a_joined_run_that_was_cancelled(served, llm, held):
    llm.queue(held)
    async with connect(served.address.url.rpartition(":")[2]) as http:
        events, reading = Runtime(served.app, http).in_background(body=say("theirs"))
        await eventually(lambda: events)
        async with open_model(served, thread="t") as model:
            await eventually(lambda: model.threads.current.activity == "running")
            model.threads.send("mine")
            await http.post("/threads/t/cancel")
            await model.threads.current.wait()
        await reading
    assert (asked(llm), model.threads.current.draft) == (["theirs"], "mine")


async def test_a_draft_moves_to_its_thread_and_a_masked_one_is_not_sent(served):
    async with open_model(served) as model:
        model.threads.send("one")
        model.threads.set_draft(f"use {MASK}")
        model.threads.save_draft()
        await model.threads.current.wait()
        with pytest.raises(B4Error, match="stands for a secret"):
            model.threads.send(model.threads.current.draft)
    journal = model.services.journal
    assert (journal.draft(""), journal.draft(model.threads.current.thread_id)) == (
        "",
        f"use {MASK}",
    )


async def test_a_history_that_could_not_be_read_is_asked_for_again():
    thread = exchange("GET", "/threads/t", {"thread_id": "t", "status": "idle", "updated_at": "1"})
    with replaying([exchange("GET", "/threads/t/state", {}, 500), *[thread] * 4]) as server:
        async with open_model(attached(server.url), thread="t") as model:
            await model.threads.current.wait()
            model.threads.open("t")
            await model.threads.current.wait()
    assert sum(request["path"].endswith("/state") for request in server.received) == 2


async def test_a_thread_that_the_server_refuses_is_not_asked_for_without_end(served, monkeypatch):
    async with open_model(served) as model:
        conversation = await turn(model, "one")
        client, asks = await model.connection.client(), []

        async def refuse(thread_id):
            asks.append(thread_id)
            raise B4Error("Expired.")

        monkeypatch.setattr(client, "get_thread", refuse)
        store = SqliteThreadStore(served.app)
        store.update_status(conversation.thread_id, "idle")
        await eventually(lambda: asks)
        store.create_thread("later")
        await eventually(lambda: len(model.threads.entries) == 2)
    assert len(asks) == 1


async def test_no_secret_reaches_the_journal_while_the_app_starts(chat_app):
    (chat_app.root / ".env").write_text("SHOP_KEY_2=hunter2hunter2")
    (chat_app.workspace / "AGENTS.md").write_text("Use hunter2hunter2")
    async with open_model(Target(chat_app)) as model:
        model.threads.set_draft("Try hunter2hunter2")
        model.threads.save_draft()
        await eventually(lambda: model.prompt_files.states)
    assert not any(
        b"hunter2" in file.read_bytes() for file in chat_app.console_dir.glob("journal*")
    )
