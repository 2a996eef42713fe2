"""B4's real traffic, through the client and the reducer."""

import json

import pytest

from b4tui.client.address import Address
from b4tui.client.client import AgentClient
from b4tui.client.errors import RefusedError
from b4tui.core.app.routes import Route
from tests.support.console import answer, attached, blocks, open_model
from tests.support.recordings import exchanges, needs_recordings, replaying

pytestmark = needs_recordings


async def replay(scenario):
    """Do what the recorded client did. Returns the conversation, and each prompt as worded."""
    script = exchanges(scenario)
    runs = [e["request"] for e in script if str(e["response"].get("body_file")).endswith(".sse")]
    asked = []
    with replaying(script) as server:
        async with open_model(attached(server.url)) as model:
            conversation = model.threads.current
            for run in runs:
                conversation.thread_id = run["path"].split("/")[2]
                conversation.route = Route.parse(run["body"]["route"])
                if "input" in run["body"]:
                    conversation.send("message", run["body"]["input"])
                    await conversation.wait()
                    continue
                prompts = conversation.staged_answers.requests
                asked += [(p, conversation.texts[p.id]) for p in prompts]
                given = {e["interruptId"]: e.get("payload", "deny") for e in run["body"]["resume"]}
                await answer(conversation, *(given[prompt.id] for prompt in prompts))
    sent = [r["path"] for r in server.received if r["path"].endswith(("/stream", "/resume"))]
    assert sent == [run["path"] for run in runs]
    return conversation, asked


def calls(conversation):
    return [(call["name"], call["status"]) for call in blocks(conversation, "tool")]


@pytest.mark.parametrize(
    ("scenario", "expected_calls", "last_words"),
    [
        ("plain-answer", [], "# Spring plan 🌱"),
        ("tool-call", [("soilReport", "completed")], "Bed 3 has a pH of 6.4"),
        ("tool-throw", [("openValve", "failed")], "That did not go through."),
        ("command-config-rules", [("runBash", "completed"), ("runBash", "denied")], "That did not"),
        ("offloaded-output", [("sensorLog", "completed")], "The log is long"),
        ("offloaded-output-object", [("harvestList", "completed")], "Done."),
        ("memory-candidates", [("remember", "completed")] * 4, "Done."),
        ("thread-state", [("soilReport", "completed")], "Bed 3"),
        ("thread-delete", [], "Hello from the garden"),
        ("error-run-in-flight", [], "w0 w1"),
    ],
)
async def test_a_turn_ends_with_each_call_settled(scenario, expected_calls, last_words):
    conversation, _ = await replay(scenario)
    assert calls(conversation) == expected_calls
    assert blocks(conversation, "answer")[-1]["text"].startswith(last_words)
    assert blocks(conversation, "notice") == []


@pytest.mark.parametrize(
    ("scenario", "body", "rule", "outcome"),
    [
        ("command-once", "wc -l AGENTS.md", "wc -l", "completed"),
        ("command-always", "echo watering bed 3", "echo watering", "completed"),
        ("command-deny", "touch harvest.txt", "touch harvest.txt", "denied"),
        ("path-always", "/app/notes/frost.txt", "/app/notes/", "completed"),
        ("tool-always", '"variety": "San Marzano"', "orderSeeds", "completed"),
        ("tool-deny", '"packets": 3', "orderSeeds", "denied"),
        ("subagent-always", "the brown rings", '["/garden","botanist"]', "completed"),
        ("subagent-deny", "the brown rings", '["/garden","botanist"]', "denied"),
        ("memory-once", "gate code: 9876", "workspace=app|route=/garden|", "completed"),
        ("memory-always", "gate code: 4321", "workspace=app|route=/garden|", "completed"),
        ("memory-deny", "gate code: 0000", "workspace=app|route=/garden|", "completed"),
    ],
)
async def test_each_kind_of_prompt(scenario, body, rule, outcome):
    conversation, ((prompt, text),) = await replay(f"interrupt-{scenario}")
    assert body in text.body
    assert [offered.pattern for offered in prompt.rules] == [rule]
    assert calls(conversation)[-1][1] == outcome
    assert not conversation.staged_answers.requests


async def test_parallel_prompts_keep_one_card_each():
    conversation, asked = await replay("interrupt-parallel")
    assert len(asked) == 2
    assert calls(conversation) == [("runBash", "completed"), ("orderSeeds", "denied")]


@pytest.mark.parametrize(
    ("scenario", "notice"),
    [
        ("cancel", "Stopped."),
        ("model-error", "401 Incorrect API key"),
        ("non-agent-route", "weights must be a list of numbers"),
    ],
)
async def test_a_run_that_does_not_finish_says_why(scenario, notice):
    conversation, _ = await replay(scenario)
    assert blocks(conversation, "notice")[-1]["text"].startswith(notice)


async def test_plans_and_subagents():
    planned, _ = await replay("plan-update")
    assert [plan["todos"][0]["status"] for plan in blocks(planned, "plan")] == [
        "in_progress",
        "completed",
    ]
    (task,) = blocks((await replay("subagent-run"))[0], "tool")
    assert task["subagent"] == "botanist"
    assert (task["children"][0]["name"], task["children"][0]["status"]) == (
        "lookupPlant",
        "completed",
    )


async def test_the_state_gives_the_same_transcript_as_the_streams():
    streamed, _ = await replay("thread-state")
    script = exchanges("thread-state")[4:] * 2
    with replaying(script) as server:
        async with open_model(attached(server.url), thread=streamed.thread_id) as model:
            await (loaded := model.threads.current).wait()
    assert blocks(loaded, "answer") == blocks(streamed, "answer")
    assert [call["result"] for call in blocks(loaded, "tool")] == [
        call["result"] for call in blocks(streamed, "tool")
    ]


@pytest.mark.parametrize("scenario", ["error-requests", "error-resume", "error-run-in-flight"])
async def test_every_refusal_keeps_its_message_and_code(scenario):
    refusals = [e for e in exchanges(scenario) if e["response"]["status"] >= 400]
    assert refusals
    for refusal in refusals:
        error = json.loads(refusal["response"]["body"])["error"]
        with replaying([refusal | {"request": {"method": "GET", "path": "/threads/t"}}]) as server:
            client = AgentClient(Address(server.url))
            with pytest.raises(RefusedError) as raised:
                await client.get_thread("t")
            await client.close()
        assert raised.value.code == error.get("details", {}).get("code")
        assert error["message"] in (str(raised.value), "Not found")
