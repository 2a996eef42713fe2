"""A conversation against the real runtime, with only the model scripted."""

import asyncio
import json
import threading

from b4tui.console.background.pause import pause
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.runtime.runners.agent.turn import AgentTurn
from tests.support.console import answer, blocks, open_model, turn
from tests.support.model_server import Refusal, Reply
from tests.support.runtime import bash, calls
from tests.support.waiting import eventually


def held_reply(release):
    yield {"content": "Before the pause. "}
    release.wait(30)
    yield {"content": "After it."}


def statuses(conversation):
    return [call["status"] for call in blocks(conversation, "tool")]


async def test_always_saves_the_narrowest_rule_and_that_call_is_not_asked_again(served, llm):
    llm.queue(bash("echo one two"), bash("echo one two"), bash("echo one two three"))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        await answer(conversation, "always")
    assert statuses(conversation) == ["completed", "completed", "waiting"]
    saved = json.loads((served.app.state_dir / "permissions.json").read_text())
    assert saved["allow"] == {"exactBash": ["echo one two"]}


async def test_a_rule_saved_beside_a_denial_does_not_overrule_it(served, llm, monkeypatch):
    """Here the runtime lets a rule beat an answer, as B4 does."""
    open_with_answers = AgentTurn.open_with_answers

    def rules_first(turn, answers):
        allowed = RuleFile(served.app).read().allow
        return open_with_answers(turn, dict.fromkeys(answers, "once") if allowed else answers)

    monkeypatch.setattr(AgentTurn, "open_with_answers", rules_first)
    llm.queue(calls(("deploy", {"env": "a"}), ("deploy", {"env": "b"})))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        first, second = conversation.staged_answers.requests
        conversation.answer(first, "always")
        assert not conversation.busy
        conversation.answer(second, "deny")
        await conversation.wait()
    assert sorted(statuses(conversation)) == ["completed", "denied"]
    allowed = json.loads(first.detail["argsPreview"])["env"]
    assert (served.app.workspace / "deployed").read_text() == f"{allowed}\n"
    assert RuleFile(served.app).read().allow == {"tool": ["deploy"]}


async def test_a_parked_prompt_is_answered_by_a_later_console(served, llm):
    llm.queue(calls(("deploy", {"env": "x" * 900})))
    async with open_model(served) as model:
        thread_id = (await turn(model, "ship")).thread_id
    async with open_model(served, thread=thread_id) as model:
        await (conversation := model.threads.current).wait()
        assert conversation.title == "ship"
        await answer(conversation, "once")
    assert statuses(conversation) == ["completed"]


async def test_a_new_message_denies_what_waits(served, llm):
    llm.queue(bash("touch ran"))
    async with open_model(served) as model:
        await turn(model, "first")
        conversation = await turn(model, "second")
    assert statuses(conversation) == ["denied"]
    assert [block["text"] for block in blocks(conversation, "user")] == ["first", "second"]
    assert not (served.app.workspace / "ran").exists()


async def test_a_run_goes_on_out_of_sight_and_another_console_joins_it(served, llm):
    llm.queue(held_reply(release := threading.Event()))
    async with open_model(served) as model:
        model.threads.send("go")
        running = model.threads.current
        await eventually(lambda: blocks(running, "answer"))
        model.threads.new()
        async with open_model(served, thread=running.thread_id) as other:
            joined = other.threads.current
            await eventually(lambda: joined.activity == "running")
            release.set()
            await joined.wait()
        await running.wait()
    for conversation in (running, joined):
        assert [a["text"] for a in blocks(conversation, "answer")] == [
            "Before the pause. After it."
        ]
    assert len(llm.requests) == 1


async def test_a_stopped_thread_keeps_its_words_and_takes_a_new_message(served, llm):
    llm.queue(held_reply(release := threading.Event()), Reply("Next."))
    async with open_model(served) as model:
        model.threads.send("go")
        conversation = model.threads.current
        await eventually(lambda: blocks(conversation, "answer"))
        conversation.stop()
        await conversation.wait()
        release.set()
        await turn(model, "again")
    assert [a["text"].strip() for a in blocks(conversation, "answer")] == [
        "Before the pause.",
        "Next.",
    ]
    assert blocks(conversation, "notice")[0]["text"] == "Stopped."


async def test_a_refused_message_goes_back_to_the_draft(served):
    async with open_model(served) as model:
        await model.connection.client()
        model.threads.current.route = model.threads.current.route.parse("/gone")
        conversation = await turn(model, "precious words")
    assert conversation.draft == "precious words"
    assert "Unknown route" in blocks(conversation, "notice")[0]["text"]


async def test_a_secret_is_masked_even_when_it_arrives_in_pieces(served, llm):
    llm.queue(
        [{"content": piece} for piece in ("key sk-ab", "cdef", "ghij end")],
        Refusal(400, "sk-abcdefghij"),
    )
    async with open_model(served, secrets=["sk-abcdefghij"]) as model:
        conversation = await turn(model, "is it sk-abcdefghij?")
        await turn(model, "and now?")
    assert blocks(conversation, "answer")[0]["text"] == "key •••••• end"
    assert "sk-ab" not in json.dumps([blocks(conversation, kind) for kind in ("user", "notice")])
    assert b"sk-ab" not in b"".join(f.read_bytes() for f in served.app.console_dir.glob("journal*"))


async def test_drafts_titles_and_history_outlast_the_console(served):
    async with open_model(served) as model:
        thread_id = (await turn(model, "first words")).thread_id
        model.threads.rename(thread_id, "Named")
        model.threads.set_draft("half a thought")
        model.threads.new()
        model.threads.set_draft("another")
    async with open_model(served) as model:
        threads = model.threads
        await eventually(lambda: threads.entries and threads.current.draft == "another")
        assert (threads.entries[0].title, threads.history) == ("Named", ["first words"])
        threads.open(thread_id)
        await eventually(lambda: threads.current.draft == "half a thought")
        await threads.current.wait()
        await threads.delete(thread_id)
        await eventually(lambda: not threads.entries)


async def test_a_pause_ends_on_a_cancel_that_comes_with_its_event():
    event = asyncio.Event()
    pausing = asyncio.create_task(pause(60, unless=event))
    await asyncio.sleep(0)
    event.set()
    await asyncio.sleep(0)
    cancelled = pausing.cancel()
    await asyncio.wait([pausing])
    assert pausing.cancelled() == cancelled
