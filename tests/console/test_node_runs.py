"""What only B4's own runtime does in a run."""

import json
import sqlite3
from contextlib import closing

import pytest

from b4tui.console.transcript.reducer import DANGLING, UNANSWERABLE
from b4tui.core.app.routes import Route
from tests.support.b4_server import THREAD, Run, call_frame, result, result_frame, said, under
from tests.support.console import answer, attached, blocks, open_model, turn
from tests.support.reopening import reopened

SHIP = "c1", "ship", {}
TASK = "c1", "task", {"subagent": "ops", "input": "go"}
OPEN = "c2", "openValve", {"bed": 3}
STUCK = "Error: The valve is stuck"


def asking(value):
    return Run([call_frame(SHIP), ("interrupt", value)], [said("", SHIP)])


def saying(text):
    return Run([("chunk", text)], [said(text)])


def notices(conversation):
    return [notice["text"] for notice in blocks(conversation, "notice")]


def nested_calls(conversation):
    children = blocks(conversation, "tool")[0]["children"]
    return [(c["name"], c["status"], c["result"]) for c in children if c["type"] == "tool"]


async def test_an_apps_own_question_waits_and_takes_an_answer(b4_server, b4_target):
    b4_server.queue(asking({"question": "Ship it?"}), saying("Shipped."))
    async with open_model(b4_target) as model:
        conversation = await turn(model, "ship")
        assert blocks(conversation, "tool")[0]["status"] == "waiting"
        await answer(conversation, "once")
    assert (notices(conversation), blocks(conversation, "answer")[0]["text"]) == ([], "Shipped.")


async def test_a_question_that_takes_no_answer_says_so_and_yields(b4_server, b4_target):
    b4_server.queue(asking("Ship it?"), saying("Moved on."))
    async with open_model(b4_target) as model:
        live = await turn(model, "ship")
        for conversation in (live, await reopened(model)):
            assert [prompt.detail for prompt in conversation.staged_answers.requests] == [
                {"value": "Ship it?"}
            ]
            assert blocks(conversation, "tool")[0]["status"] == "waiting"
            assert notices(conversation) == [UNANSWERABLE]
        await turn(model, "never mind")
    assert (blocks(live, "answer")[0]["text"], live.staged_answers.requests) == ("Moved on.", ())
    assert b4_server.bodies("/resume") == []


async def test_a_malformed_checkpoint_yields_to_a_message(b4_server, b4_target):
    twice = [("interrupt", {"interruptId": "same"})] * 2
    b4_server.queue(Run([call_frame(SHIP), *twice], [said("", SHIP)]), saying("Moved on."))
    async with open_model(b4_target) as model:
        await turn(model, "ship")
        conversation = await turn(model, "never mind")
    assert len(b4_server.bodies("/resume")) == 1
    assert blocks(conversation, "answer")[0]["text"] == "Moved on."


@pytest.mark.parametrize(
    ("error", "warns"),
    [
        (None, False),
        ("429 Rate limit reached", False),
        ("400 An assistant message with 'tool_calls' must be followed by tool messages", True),
        ("400 `tool_use` ids were found without `tool_result` blocks immediately after", True),
        ("400 No tool output found for function call c1.", True),
    ],
)
async def test_a_call_cut_off_is_warned_of_once_refused(b4_server, b4_target, error, warns):
    b4_server.queue(Run([call_frame(SHIP)], [said("", SHIP)], {"cancelled": True}))
    b4_server.queue(Run(output={"error": error}) if error else saying("Mended."))
    async with open_model(b4_target) as model:
        assert notices(await turn(model, "ship")) == ["Stopped."]
        assert (DANGLING in notices(await turn(model, "go on"))) == warns


def delegating(*frames, end=None):
    end = end or {"final_message": "It failed."}
    reply = end.get("final_message") or f"subagent_failed: {end['error']}"
    child = under(TASK, ("start", {}), *frames, ("end", end))
    stored = [said("", TASK), result(TASK, reply), said("Sorry.")]
    return Run([call_frame(TASK), *child, result_frame(TASK, reply)], stored)


async def test_a_subagents_failed_step_shows_its_error(b4_server, b4_target):
    failed = {"v": 1, "toolCallId": "c2", "status": "failed", "error": {"message": STUCK}}
    b4_server.queue(delegating(call_frame(OPEN), ("step", failed)))
    async with open_model(b4_target) as model:
        for conversation in (await turn(model, "water"), await reopened(model)):
            assert nested_calls(conversation) == [("openValve", "failed", STUCK)]


async def test_a_subagent_that_fails_fails_its_task(b4_server, b4_target):
    b4_server.queue(delegating(end={"error": "401 Incorrect API key"}))
    async with open_model(b4_target) as model:
        for conversation in (await turn(model, "water"), await reopened(model)):
            (task,) = blocks(conversation, "tool")
            assert task["status"] == "failed"
            assert [child["text"] for child in task["children"]] == ["401 Incorrect API key"]


OLD_CALL = "tool_call", {"id": "run-7", "tool": "openValve", "input": {"input": '{"bed":3}'}}


async def test_a_throw_that_an_old_release_does_not_send_is_a_failure(b4_server, b4_target):
    b4_server.queue(delegating(OLD_CALL))
    async with open_model(b4_target) as model:
        assert nested_calls(await turn(model, "water")) == [("openValve", "failed", None)]


async def test_its_error_is_read_from_the_checkpoints_though_another_call_waits(
    b4_server, node_app
):
    def checkpoint(error):
        messages = [said("", OPEN), result(OPEN, f"{error}\n Please fix your mistakes.", "error")]
        return json.dumps({"channel_values": {"messages": messages}}).encode()

    node_app.state_dir.mkdir()
    with closing(sqlite3.connect(node_app.state_dir / "checkpoints.sqlite")) as file, file:
        file.execute("CREATE TABLE schema_version AS SELECT 1 AS version")
        file.execute(
            "CREATE TABLE writes (thread_id, checkpoint_ns, checkpoint_id, channel, value)"
        )
        file.execute(
            "CREATE TABLE checkpoints (thread_id, checkpoint_ns, checkpoint_id, checkpoint)"
        )
        rows = [
            ("tools:z", "1", checkpoint("An earlier turn's")),
            ("tools:a", "2", checkpoint(STUCK)),
        ]
        file.executemany(f"INSERT INTO checkpoints VALUES ('{THREAD}', ?, ?, ?)", rows)
    second = "tool_call", {"id": "run-8", "tool": "runBash", "input": {"input": '{"command":"w"}'}}
    prompt = {"interruptId": "perm-1", "type": "permission-request", "kind": "command"}
    child = under(TASK, ("start", {}), OLD_CALL, second)
    parked = "interrupt", prompt | {"detail": {"command": "w"}}
    b4_server.queue(Run([call_frame(TASK), *child, parked], [said("", TASK)]))
    async with open_model(attached(b4_server.url, node_app)) as model:
        await model.connection.client()
        model.threads.new(Route("/chat"))
        assert nested_calls(await turn(model, "water")) == [
            ("openValve", "failed", STUCK),
            ("runBash", "waiting", None),
        ]


@pytest.mark.parametrize(
    ("route", "typed", "sent"),
    [
        ("/docs/[...slug]", "a/b", ["a", "b"]),
        ("/docs/[[...slug]]#workflow", "/a/", ["a"]),
        ("/docs/[slug]", "a/b", "a/b"),
    ],
)
async def test_a_catch_all_segment_is_a_list(b4_server, b4_target, route, typed, sent):
    b4_server.queue(saying("Here."))
    async with open_model(b4_target) as model:
        model.threads.new(Route.parse(route), {"slug": typed})
        await turn(model, "{}")
    assert b4_server.bodies("/runs/stream")[0]["input"]["slug"] == sent
