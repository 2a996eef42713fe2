"""A reopened thread shows what was seen, though no runtime's state has it all."""

import sqlite3
from contextlib import closing

import pytest

from b4tui.console.journal import thread_notes
from b4tui.console.threads import export
from b4tui.core.app.routes import Route
from b4tui.core.storage import journal_file
from b4tui.core.text.secrets import Secrets
from tests.support.apps import write_files
from tests.support.b4_server import THREAD, Run, call_frame, result, result_frame, said, under
from tests.support.console import answer, blocks, open_model, turn
from tests.support.model_server import Reply
from tests.support.reopening import reopened
from tests.support.runtime import calls
from tests.support.subagents import DEPLOY, OPS, agent, task, team
from tests.support.thread_search import found_by
from tests.support.waiting import eventually

SECRET = "sk-seen-0123456789abcdef"
TASK = "c1", "task", {"subagent": "ops", "input": "go"}


def seen(conversation):
    """The transcript without its times, and its tokens."""

    def timeless(block):
        children = [timeless(child) for child in block.get("children", ())]
        return block | {"seconds": None, "children": children}

    transcript = conversation.transcript
    shown = [timeless(export.to_json(block)) for block in transcript.blocks]
    counted = [block for block in shown if block["type"] != "usage" or block["inputTokens"]]
    return counted, transcript.input_tokens, transcript.output_tokens


def delegating(words):
    child = under(TASK, ("start", {}), ("token", {"data": words}), ("end", {}))
    stored = [said("", TASK), result(TASK, words), said("Done.")]
    return Run([call_frame(TASK), *child, result_frame(TASK, words)], stored)


def kept(model, table):
    return model.services.journal.file.read(f"SELECT * FROM {table}")


async def test_subagents_are_whole_when_parked_and_when_done(chat_app, serve_app, llm):
    deep = {f"{OPS}/subagents/qa/index.py": agent("Check.", "description='Checks'")}
    write_files(chat_app.root, team() | deep)
    llm.queue(task("Ship"), task(f"Check {SECRET}", to="qa"), Reply(f"{SECRET} works.", "Hm."))
    llm.queue(DEPLOY, Reply("Shipped."), Reply("All done."))
    async with serve_app() as target, open_model(target, secrets=[SECRET]) as model:
        live = await turn(model, "go")
        parked = await reopened(model)
        assert seen(parked) == seen(live)
        await answer(parked, "once")
        again = await reopened(model)
        assert seen(again) == seen(parked)
        (ops,) = blocks(again, "tool")
        assert [(c["type"], c.get("subagent"), c.get("status")) for c in ops["children"]] == [
            ("tool", "qa", "completed"),
            ("tool", "", "completed"),
            ("answer", None, None),
        ]
        assert again.transcript.input_tokens == 120 * len(llm.requests)
        (record,) = kept(model, "subagents")
        assert SECRET not in record["record"]
        await model.threads.delete(live.thread_id)
        await eventually(lambda: not kept(model, "subagents"))


async def test_a_call_id_that_comes_again_keeps_each_subagents_own_work(b4_server, b4_target):
    b4_server.queue(delegating("First."), delegating("Second."))
    async with open_model(b4_target) as model:
        await turn(model, "one")
        await turn(model, "two")
        tasks = blocks(await reopened(model), "tool")
    assert [task["children"][0]["text"] for task in tasks] == ["First.", "Second."]
    assert b4_server.bodies("/turns") == []


async def test_a_subagent_that_was_not_watched_comes_from_b4s_turns(b4_server, b4_target):
    tool = {"kind": "tool", "id": "c2", "name": "look", "args": '{"at":"it"}', "status": "done"}
    tool |= {"result": '"a rose"', "startedAt": 1000, "settledAt": 1250}
    inner = {"steps": [tool], "text": "A rose.", "status": "done"}
    step = {"kind": "subagent", "id": "c1", "name": "ops", "status": "done", "turn": inner}
    b4_server.queue(Run(messages=delegating("A rose.").messages))
    async with open_model(b4_target) as model:
        await turn(model, "go")
        assert blocks(await reopened(model), "tool")[0]["children"] == []
        b4_server.turns = [{"runId": "u1", "steps": [step], "text": "Done."}]
        again = await reopened(model)
    (ops,) = blocks(again, "tool")
    look, words = ops["children"]
    assert (ops["subagent"], words["text"]) == ("ops", "A rose.")
    assert (look["status"], look["result"], look["seconds"]) == ("completed", "a rose", 0.25)
    assert [block["text"] for block in blocks(again, "answer")] == ["Done."]


async def test_a_workflow_keeps_its_inputs_outputs_and_errors(chat_app, serve_app, llm):
    workflow = "def workflow(given):\n    return {'echo': given['word']}"
    write_files(chat_app.root, {"src/app/echo/index.py": workflow})
    async with serve_app() as target, open_model(target, secrets=[SECRET]) as model:
        model.threads.new(Route("/echo", "workflow"))
        for text in ('{"word":"kumquat"}', "{}", f'{{"word":"{SECRET}"}}'):
            live = await turn(model, text)
        assert seen(await reopened(model)) == seen(live)
        assert [len(blocks(live, kind)) for kind in ("user", "output", "notice")] == [3, 2, 1]
        assert not kept(model, "plain_runs")
        assert [len(hits) for hits in (await found_by(model, "kumquat")).values()] == [2]
        live.route = Route("/chat", "agent")
        await turn(model, "And an agent?")
        assert [turn["text"] for turn in blocks(await reopened(model), "user")] == ["And an agent?"]
        live.route = Route("/echo", "workflow")
        await turn(model, '{"word":"again"}')
        assert len(blocks(await reopened(model), "output")) == 3


async def test_the_journal_keeps_a_workflows_runs_for_b4(b4_server, b4_target, monkeypatch):
    monkeypatch.setattr(thread_notes, "KEPT_OUTPUT_CHARS", 100)
    async with open_model(b4_target, "/echo#workflow", secrets=[SECRET]) as model:
        b4_server.queue(Run(output={"echo": SECRET}), Run(output="x" * 500))
        await turn(model, f'{{"word": "{SECRET}"}}')
        await turn(model, "{}")
        await model.services.on_disk(lambda: None)
        first, second = (str(tuple(row)) for row in kept(model, "plain_runs"))
    assert ("echo" in first, SECRET in first, "too long to keep" in second) == (True, False, True)


async def test_the_first_releases_journal_is_read_and_then_migrated(b4_server, b4_target):
    with pytest.MonkeyPatch.context() as released:
        released.setattr(journal_file, "_MIGRATIONS", journal_file._MIGRATIONS[:1])
        old = b4_target.journal(Secrets())
        old.note_thread(THREAD, "Old title", "/sum#workflow", {})
        old.add_to_history("old message")
    (_, _, path), *_ = old.file.read("PRAGMA database_list")
    b4_server.queue(Run(output={"total": 3}))
    async with open_model(b4_target, thread=THREAD) as model:
        await (conversation := model.threads.current).wait()
        assert (conversation.title, conversation.transcript.blocks) == ("Old title", [])
        await turn(model, "{}")
        assert blocks(await reopened(model), "output") == blocks(conversation, "output") != []
        assert model.services.journal.history() == ["old message", "{}"]
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("SELECT version FROM schema_version").fetchall()[:2] == [(1,), (2,)]


async def test_a_command_shows_how_it_ran_and_a_held_call_does_not_ask(served, llm):
    outside = served.app.root / "outside.txt"
    llm.queue(calls(("runBash", {"command": f"touch {outside}"}), ("listDir", {"path": "."})))
    llm.queue(calls(("runBash", {"command": "true", "unconfined": True})), Reply("Done."))
    async with open_model(served) as model:
        live = await turn(model, "go")
        assert [call["status"] for call in blocks(live, "tool")] == ["waiting", "held"]
        await answer(live, "once")
        await answer(live, "once")
        again = await reopened(model)
    stopped, listed, free = blocks(again, "tool")
    assert seen(again) == seen(live)
    assert [call["confined"] for call in (stopped, listed, free)] == [True, None, False]
    assert "boundary probably stopped" in stopped["caution"]
    assert "**runBash** (completed, unconfined)" in export.to_markdown(again.transcript.blocks)
