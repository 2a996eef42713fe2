import json

import pytest

from tests.support.apps import write_files
from tests.support.console import blocks, open_model, turn
from tests.support.model_server import Reply
from tests.support.providers import PROVIDERS, Say, ToolCall
from tests.support.providers.fleet import Fleet
from tests.support.reopening import reopened
from tests.support.runtime import calls
from tests.support.subagents import OPS, task, team

SOURCE = """
    from datetime import date
    from pydantic import BaseModel, Field
    from b4tui.sdk import Agent

    class Report(BaseModel):
        score: int = Field(le=10)
        due: date | None = None
        parts: list["Report"] = []

    agent = Agent(%r, response_format=Report)
"""
FILES = {"src/app/chat/index.py": SOURCE % "openai:test"}
REPORT = {"score": 7, "due": None, "parts": []}
GOOD, BAD = (("finalAnswer", {"score": score}) for score in ("7", 11))


def unfenced(text):
    return json.loads(text.removeprefix("```json").removesuffix("```"))


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_provider_gives_an_object_after_tools_and_retries(tmp_path, provider):
    server = provider()
    async with Fleet.serving(tmp_path, server, source=SOURCE % server.model) as fleet:
        listing, bad, good = (
            Say(reasoning="Hm.", calls=[ToolCall(*call)]) for call in (("listDir", {}), BAD, GOOD)
        )
        for _ in range(2):
            server.queue(listing, Say("It is seven."), bad, good)
            events = await fleet.send(server)
            assert events.output["structured_response"] == REPORT
            assert "by calling finalAnswer" in json.dumps(server.requests[-2])
            assert "less than or equal to 10" in json.dumps(server.requests[-1])
    assert (server.rejected, len(server.requests)) == ([], 8)
    assert [m["id"][-1] for m in events.output["messages"]].count("HumanMessage") == 2


async def test_the_retries_are_bounded_and_leave_no_stale_answer(serve, llm):
    runtime = await serve(FILES)
    llm.queue(calls(GOOD), Reply("Seven."), calls(BAD), calls(BAD))
    await runtime.send()

    error = (await runtime.send()).output["error"]

    assert "fits Report in 3 attempts" in error
    assert "score: Input should be less" in error
    assert len(llm.requests) == 4
    assert "structured_response" not in (await runtime.get("/state"))["values"]
    llm.queue(Reply('```json\n{"score": 7}\n```'))
    assert (await runtime.send()).output["structured_response"] == REPORT


async def test_the_reminder_does_not_get_the_current_turn_summarized(serve, llm):
    config = {"summarization": {"enabled": True, "maxTokens": 1, "keepRecentTurns": 1}}
    runtime = await serve(FILES, config)
    llm.queue(Reply("Seven."), calls(GOOD))
    assert (await runtime.send("Rate it")).output["structured_response"] == REPORT
    assert [m["content"] for m in llm.requests[1]["messages"][:2]] == ["Rate it", "Seven."]


async def test_an_answer_given_before_the_other_results_is_not_taken(serve, llm):
    runtime = await serve(FILES)
    llm.queue(calls(("listDir", {}), ("finalAnswer", {"score": 1})), calls(GOOD))
    events = await runtime.send()
    assert events.outcomes == ["completed", "failed", "completed"]
    assert events.output["structured_response"] == REPORT


async def test_a_subagents_object_reaches_its_parent(serve, llm):
    runtime = await serve({**team(), f"{OPS}/index.py": SOURCE % "openai:test"})
    llm.queue(task("Rate it"), calls(GOOD))
    events = await runtime.send()
    assert unfenced(events.results[0]["content"]) == REPORT
    assert "structured_response" not in events.output


async def test_the_transcript_shows_the_object_live_and_reopened(chat_app, serve_app, llm):
    write_files(chat_app.root, FILES)
    llm.queue(calls(GOOD))
    async with serve_app() as target, open_model(target) as console:
        await turn(console, "Rate it")
        for conversation in (console.threads.current, await reopened(console)):
            (shown,) = blocks(conversation, "answer")
            assert unfenced(shown["text"]) == REPORT
