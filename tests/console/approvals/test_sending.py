"""What an answer leaves in the rules and in the decision log, when it is taken and when not."""

import sqlite3
import threading
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from b4tui.client.client import AgentClient
from b4tui.client.errors import ConnectionLostError
from b4tui.console.rules.rule_change_log import RuleHistory
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.session import connection
from b4tui.console.session.console_client import NodeAppClient
from b4tui.console.stores.stored_threads import FileThreads
from b4tui.console.threads.conversation import Conversation
from b4tui.core.app.folder import App
from b4tui.core.app.traits import TRAITS
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import StoreError
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.thread_store import SqliteThreadStore
from tests.support.apps import write_files
from tests.support.b4_server import B4Server, Run
from tests.support.console import answer, attached, open_model, turn
from tests.support.model_server import Reply, held
from tests.support.runtime import Runtime, answers, bash, calls, connect, fault
from tests.support.supervisor import save
from tests.support.waiting import eventually

TWINS = calls(("deploy", {"env": "a"}), ("deploy", {"env": "b"}))


def journal(app):
    return JournalFile.of_app(app, Secrets())


def logged(app):
    """Oldest first."""
    return [(d.asked, d.answer, d.rules) for d in reversed(DecisionLog(journal(app)).search())]


def saved(app):
    return [str(entry) for entry in RuleFile(app).read().entries("saved")]


@asynccontextmanager
async def other_client(target):
    async with connect(target.address.url.rpartition(":")[2]) as http:
        yield Runtime(target.app, http)


async def deny_elsewhere(target, conversation):
    prompts = [{"interruptId": prompt.id} for prompt in conversation.staged_answers.requests]
    async with other_client(target) as other:
        await other.stream("resume", answers(prompts, ["deny"]), thread=conversation.thread_id)


def before_sending(monkeypatch, step):
    """Await `step()` at the last moment before the console's answer goes out."""
    send = AgentClient.resume

    async def resume(*arguments):
        await step()
        async for event in send(*arguments):
            yield event

    monkeypatch.setattr(AgentClient, "resume", resume)


async def test_every_clients_answer_is_logged_once(chat_app, serve_app, llm, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-live-0123456789abcdef")
    llm.queue(bash("echo a"), bash("echo b"), bash("echo sk-live-0123456789abcdef"), bash("echo d"))
    llm.queue(Reply("Moved on."), bash("echo e f"), bash("echo g"), Reply("Done."), bash("echo h"))
    async with serve_app() as target:
        async with other_client(target) as other:
            parked = await other.send()
            for choice in ("once", "always", "deny"):
                parked = await other.answer(parked, choice)
            await other.send("a new message")
        async with open_model(target) as model:
            conversation = await turn(model, "go")
            [prompt] = conversation.staged_answers.requests
            conversation.answer(prompt, "always", [replace(prompt.gate, pattern="echo e")])
            await conversation.wait()
            await answer(conversation, "deny")
        async with open_model(attached(target.address.url)) as model:
            await answer(await turn(model, "with a journal of its own"), "once")
    assert sorted(saved(chat_app)) == ['allow bash "echo e"', 'allow exactBash "echo b"']
    entries = logged(chat_app)
    assert "sk-live" not in entries[2][0]
    assert entries == [
        ("echo a", "once", []),
        ("echo b", "always", ["echo b"]),
        (entries[2][0], "deny", []),
        ("echo d", "deny", []),
        ("echo e f", "always", ["echo e"]),
        ("echo g", "deny", []),
        ("echo h", "once", []),
    ]


def test_a_console_that_loses_a_race_cannot_withdraw_the_winners_entry(chat_app):
    log, prompt = (
        DecisionLog(journal(chat_app)),
        ApprovalRequest("perm-1", "command", {"command": "ls"}),
    )
    decision = Decision.of("t", "/chat#agent", prompt, FullAnswer("once"))
    rows = log.add([decision])
    log.add_taken([decision])
    log.withdraw(rows)
    assert log.search("ls once") == [decision]


async def test_always_beside_a_denial_is_saved_only_after_the_denial_is_in(
    served, llm, monkeypatch
):
    """B4 would check the rules first, and run the denied call."""
    at_sending = []

    async def look():
        at_sending.append(saved(served.app))

    before_sending(monkeypatch, look)
    llm.queue(TWINS, Reply("Done."), bash("echo a"))
    async with open_model(served) as model:
        await answer(await turn(model, "go"), "always", "deny")
        await answer(await turn(model, "go"), "always")
    rules = ['allow tool "deploy"', 'allow exactBash "echo a"']
    assert [sorted(seen) for seen in at_sending] == [[], sorted(rules)]


async def test_always_on_a_prompt_that_another_client_denied_saves_nothing(served, llm):
    llm.queue(bash("touch a"))
    async with open_model(served) as model:
        # This one is not reloaded when the thread changes, as if the answer came just before that.
        conversation = Conversation(model.services, thread_id=(await turn(model, "go")).thread_id)
        conversation.load()
        await conversation.wait()
        await deny_elsewhere(served, conversation)
        await answer(conversation, "always")
    assert "No rule was saved" in conversation.follower.outcome.error
    assert not RuleFile(served.app).path.exists()
    assert logged(served.app) == [("touch a", "deny", [])]


async def test_always_that_is_overtaken_at_the_last_moment_is_taken_back(served, llm, monkeypatch):
    llm.queue(bash("touch a"))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        before_sending(monkeypatch, lambda: deny_elsewhere(served, conversation))
        await answer(conversation, "always")
    assert (saved(served.app), RuleHistory(journal(served.app)).latest()) == ([], None)
    assert logged(served.app) == [("touch a", "deny", [])]


async def test_always_on_an_expired_prompt_saves_and_logs_nothing(chat_app, serve_app, llm):
    config = {"approvals": {"grants": "required", "grantTtlMs": 1}}
    save(chat_app, "b4.config.py", f"config = {config}")
    llm.queue(bash("touch a"))
    async with serve_app() as target, open_model(target) as model:
        await answer(conversation := await turn(model, "go"), "always")
    assert "expired" in conversation.follower.outcome.error
    assert (RuleFile(chat_app).path.exists(), logged(chat_app)) == (False, [])


async def test_always_that_the_runtime_never_got_or_could_not_store_leaves_nothing(
    served, llm, monkeypatch
):
    async def lose():
        raise ConnectionLostError("Lost.")

    llm.queue(bash("touch a"))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        with closing(sqlite3.connect(served.app.state_dir / "threads.sqlite")) as database:
            database.execute(
                "CREATE TRIGGER full BEFORE UPDATE ON threads BEGIN SELECT RAISE(FAIL, 'full'); END"
            )
            await answer(conversation, "always")
            database.execute("DROP TRIGGER full")
        assert "did not take effect" in conversation.follower.outcome.error
        before_sending(monkeypatch, lose)
        await answer(conversation, "always")
        assert "did not take effect: the connection" in conversation.follower.outcome.error
    assert (saved(served.app), logged(served.app)) == ([], [])

    # B4 keeps a prompt until its call has ended, so on an unknown server the call may have run.
    async with open_model(attached(served.address.url), thread=conversation.thread_id) as model:
        await (conversation := model.threads.current).wait()
        await answer(conversation, "once")
    assert "may have run" in conversation.follower.outcome.error
    assert [d.answer for d in DecisionLog(model.services.journal.file).search()] == ["once"]


async def test_always_whose_rule_cannot_be_saved_is_neither_sent_nor_logged(served, llm):
    llm.queue(bash("touch a"))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        save(served.app, ".b4/permissions.json", "{")
        await answer(conversation, "always")
    assert "permissions.json" in conversation.follower.outcome.error
    assert (logged(served.app), (served.app.workspace / "a").exists()) == ([], False)


async def test_a_server_that_saves_is_not_sent_a_rule_that_admits_a_denied_call(served, llm):
    llm.queue(TWINS)
    async with open_model(attached(served.address.url)) as model:
        await answer(conversation := await turn(model, "go"), "always", "deny")
    assert "Nothing was sent" in conversation.follower.outcome.error
    assert not (served.app.workspace / "deployed").exists()


async def test_a_denial_that_b4_would_overrule_is_held_back(served, llm, monkeypatch):
    as_in_b4 = replace(TRAITS["python"], dialect="prefix", guards_access=False, owns_rule_file=True)
    monkeypatch.setitem(TRAITS, "python", as_in_b4)
    llm.queue(calls(("deploy", {"env": "a"})))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        RuleService.of(model.services).change([Entry("allow", "tool", "deploy")])
        await answer(conversation, "deny")
        assert "The denial was not sent" in conversation.follower.outcome.error
        assert (len(llm.requests), saved(served.app)) == (1, ['allow tool "deploy"'])
        await answer(conversation, "deny")
    assert (len(llm.requests), saved(served.app)) == (2, [])


async def test_only_a_waiting_prompt_takes_an_answer_and_only_one(served, llm):
    llm.queue(bash("echo a"), bash("echo b"), Reply("Done."))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        [first] = conversation.staged_answers.requests
        conversation.answer(first, "deny")
        conversation.answer(first, "once")
        await conversation.wait()
        conversation.answer(first, "once")
        assert not conversation.staged_answers.staged
    assert logged(served.app) == [("echo a", "deny", [])]


async def test_answers_that_were_refused_are_not_sent_again_with_the_next(served, llm):
    llm.queue(TWINS)
    async with open_model(attached(served.address.url)) as model:
        await answer(conversation := await turn(model, "go"), "always", "deny")
        assert not conversation.staged_answers.staged


@pytest.mark.parametrize("grants", ["off", "required"])
async def test_a_rule_that_the_runtime_cannot_save_costs_no_prompt(
    chat_app, serve_app, llm, monkeypatch, grants
):
    def refuse(*_):
        raise OSError("The disk is full.")

    save(chat_app, "b4.config.py", f"config = {{'approvals': {{'grants': '{grants}'}}}}")
    monkeypatch.setattr(RuleFile, "allow", refuse)
    llm.queue(bash("touch a"))
    async with serve_app() as target, other_client(target) as other:
        parked = await other.send()
        sent = await other.http.post("/threads/t/resume", json=answers(parked.prompts, ["always"]))
        if grants == "off":
            assert sent.status_code == 500
            await other.answer(parked, "once")
    assert (logged(chat_app), other.file("a")) == ([("touch a", "once", [])], "")


async def test_a_write_through_a_custom_filesystem_shows_no_local_diff(chat_app, serve_app, llm):
    config = """
from b4tui.sdk.backends import LocalFilesystem
class Elsewhere(LocalFilesystem): pass
config = {"backends": {"filesystem": Elsewhere()}}
"""
    save(chat_app, "b4.config.py", config)
    save(chat_app, "plan.txt", "only on this disk\n")
    llm.queue(calls(("writeFile", {"path": "../plan.txt", "content": "new\n"})))
    async with serve_app() as target, open_model(target) as model:
        [text] = (await turn(model, "go")).texts.values()
    assert (text.language, '"content": "new\\n"' in text.body) == ("json", True)


async def test_a_resume_waits_for_other_runs_and_goes_to_the_route_that_asked(
    chat_app, serve_app, llm
):
    waits = "import asyncio\nasync def workflow(given):\n    await asyncio.Event().wait()\n"
    write_files(chat_app.root, {"src/app/waits/index.py": waits})
    llm.queue(bash("touch a"), held(release := threading.Event()))
    async with serve_app() as target, other_client(target) as client:
        body = answers((await client.send()).prompts, ["once"]) | {"route": "/waits#workflow"}

        async def refusal():
            return fault(await client.http.post("/threads/t/resume", json=body))

        _, reading = client.in_background(body={"route": "/waits#workflow"})
        await eventually(lambda: SqliteThreadStore(chat_app).get_thread("t").status == "busy")
        assert await refusal() == (409, "run_in_flight")
        await client.http.post("/threads/t/cancel")
        await reading

        events, reading = client.in_background("resume", body)
        await eventually(lambda: events.text or reading.done())
        assert await refusal() == (409, "resume_in_progress")
        release.set()
        assert (await reading).outcomes == ["completed"]


async def test_unreadable_checkpoints_do_not_hide_why_a_resumed_run_failed(tmp_path, monkeypatch):
    class OlderB4(B4Server):
        def answer(self, method, path, body):
            return super().answer(method, path.replace("pending_interrupts", "unserved"), body)

    app = App(write_files(tmp_path, {".b4/checkpoints.sqlite": "not a database, " * 10}), "node")
    stores = SimpleNamespace(threads=lambda: FileThreads(app, checkpoints_in_file=True))
    # Real stores would have Node evaluate the app.
    monkeypatch.setattr(connection, "_make_client", lambda at, _: NodeAppClient(at, stores))
    detail = {"command": "ls", "suggestedPattern": "ls"}
    asks = {"interruptId": "p", "type": "permission-request", "kind": "command", "detail": detail}
    with OlderB4() as b4:
        b4.queue(Run([("interrupt", asks)]), Run(output={"error": "The model is down"}))
        async with open_model(attached(b4.url)) as model:
            conversation = await turn(model, "go")
            await answer(conversation, "once")
            with pytest.raises(StoreError):
                await (await model.connection.client()).pending_prompts(conversation.thread_id)
    assert conversation.follower.outcome.error == "The model is down"
    assert [d.answer for d in DecisionLog(model.services.journal.file).search()] == ["once"]
