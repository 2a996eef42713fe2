"""How a reply ended, and what else the transcript says about a model call."""

import asyncio
import json
import re

import httpx
import pytest

from b4tui.client import client
from b4tui.console.threads import run_follower
from b4tui.console.threads.whole_thread import read_thread
from tests.support.apps import write_files
from tests.support.b4_server import (
    PING,
    THREAD,
    Run,
    call_frame,
    result,
    result_frame,
    said,
    under,
)
from tests.support.console import attached, blocks, open_model, open_screen, turn
from tests.support.model_server import Reply
from tests.support.recordings import exchange, replaying
from tests.support.reopening import reopened
from tests.support.runtime import calls
from tests.support.terminal import run

LOOK = "c1", "look", {"at": "it"}
TASK = "c1", "task", {"subagent": "ops", "input": "go"}


def notices(conversation):
    return [(notice["level"], notice["code"]) for notice in blocks(conversation, "notice")]


def notice(level, code, message):
    return {"level": level, "code": code, "message": message}


async def test_an_empty_reply_of_the_python_runtime_is_told_once(served, llm):
    llm.queue(Reply(""), Reply("Here."))
    async with open_model(served) as model:
        live = await turn(model, "hello")
        assert notices(live) == notices(await reopened(model)) == [("error", "empty_reply")]
        await turn(model, "again")
        assert not live.follower.outcome.error
        assert notices(await reopened(model)) == [("error", "empty_reply")]
        exported = await read_thread(model.services, live.thread_id)
    assert "**Error:**\n\n> The model ended its reply with no answer." in exported.to_markdown()


async def test_a_subagents_notice_is_told_once_and_reaches_stderr(chat_app, serve_app, llm):
    child = (
        "from b4tui.sdk import Agent\nagent = Agent('openai:test', 'Ship.', description='Ships')"
    )
    write_files(chat_app.root, {"src/app/chat/subagents/ops/index.py": child})
    llm.queue(calls(TASK[1:]), Reply(""), Reply("It said nothing."))
    async with serve_app() as target:
        ran = await asyncio.to_thread(run, "run", "/chat", "go", "--url", target.address.url)
    assert (ran.returncode, ran.stdout) == (0, "It said nothing.\n")
    assert ran.stderr.count("error: ops: The model ended its reply with no answer.") == 1


async def test_a_shortened_history_is_told_once_a_turn_before_the_reply(b4_server, b4_target):
    first, second = (notice("info", "history_shortened", f"{n} left out.") for n in (2, 4))
    frames = [("notice", first), call_frame(LOOK), result_frame(LOOK, "1"), ("notice", second)]
    stored = [
        said("", LOOK, additional_kwargs={"b4_notices": [first]}),
        result(LOOK, "1"),
        said("Seen.", additional_kwargs={"b4_notices": [second]}),
    ]
    b4_server.queue(*[Run([*frames, ("chunk", "Seen.")], stored)] * 2)
    async with open_model(b4_target) as model:
        await turn(model, "one")
        for conversation in (await turn(model, "two"), await reopened(model)):
            kinds = [type(block).__name__ for block in conversation.transcript.blocks]
            shown = [kind for kind in kinds if kind != "UsageBlock"]
            assert shown == ["UserBlock", "NoticeBlock", "ToolBlock", "AnswerBlock"] * 2


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"response_metadata": {"finish_reason": "length"}}, "token_limit"),
        ({"response_metadata": {"finish_reason": "content_filter"}}, "content_filter"),
        ({"response_metadata": {"done_reason": "length"}}, "token_limit"),
        ({"response_metadata": {"finishReason": "SAFETY"}}, "content_filter"),
        (
            {"response_metadata": {"incomplete_details": {"reason": "max_output_tokens"}}},
            "token_limit",
        ),
        ({"additional_kwargs": {"stop_reason": "max_tokens"}}, "token_limit"),
        ({"additional_kwargs": {"refusal": "I will not."}}, "refusal"),
        ({"invalid_tool_calls": [{"name": "look", "args": "{{"}]}, "malformed_call"),
        ({"response_metadata": {"finish_reason": "stop"}}, None),
        ({}, None),
    ],
)
async def test_in_a_node_app_the_providers_reason_is_read(b4_server, b4_target, fields, code):
    b4_server.queue(Run([("chunk", "Half an")], [said("Half an", **fields)]))
    async with open_model(b4_target) as model:
        live = await turn(model, "hello")
        again = await reopened(model)
    assert notices(live) == notices(again) == ([("error", code)] if code else [])
    assert bool(live.follower.outcome.error) == bool(again.follower.outcome.error) == bool(code)


async def test_a_call_that_was_cut_off_is_marked_before_it_is_approved(b4_server, b4_target):
    asking = {"interruptId": "perm-1", "type": "permission-request", "kind": "tool"}
    asking |= {"toolCallId": "c1", "detail": {"toolName": "look", "argsPreview": "{}"}}
    cut = said("", LOOK, response_metadata={"finish_reason": "length"})
    b4_server.queue(Run([call_frame(LOOK), ("interrupt", asking)], [cut]))
    b4_server.queue(Run([result_frame(LOOK, "1")], [result(LOOK, "1"), said("Seen.")]))
    async with open_model(b4_target) as model:
        conversation = await turn(model, "hello")
        assert notices(conversation) == [("warning", "token_limit")]
        conversation.answer(conversation.staged_answers.requests[0], "once")
        await conversation.wait()
    assert notices(conversation) == [("warning", "token_limit")]
    assert not conversation.follower.outcome.error


def test_run_fails_on_a_node_reply_that_was_cut_off(b4_server):
    cut = said("Half an", response_metadata={"finish_reason": "length"})
    b4_server.queue(Run([("chunk", "Half an")], [cut]))
    ran = run("run", "/chat", "hello", "--json", "--url", b4_server.url)
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (1, "failed")
    assert ran.stderr.count("error: The reply was cut off at the model's token limit.") == 1


async def test_citations_and_the_providers_own_calls_are_shown(b4_server, b4_target):
    found = [{"id": "s1", "kind": "url", "title": "Tides\x1b[2J", "href": "https://a.test/t"}]
    found += [{"id": "s2", "kind": "url", "title": "Not cited"}]
    step = {"v": 1, "kind": "provider", "builtin": "web_search", "status": "completed"}
    step |= {"toolCallId": "w1", "queries": ["tides"], "sources": found}
    answer = {"v": 1, "citations": [{"sourceId": "s1"}] * 2}
    answer["sources"] = [{"id": "g", "kind": "document", "title": "Almanac"}]
    frames = [("step", step), call_frame(("w1", "web_search", {})), ("chunk", "At noon.")]
    frames += [("message_annotations", {"messageId": "m", "answer": answer})]
    stored = said("At noon.", additional_kwargs={"b4_steps": {"w1": step}, "b4_answer": answer})
    b4_server.queue(Run(frames, [stored]))
    async with open_model(b4_target) as model:
        for conversation in (await turn(model, "tide?"), await reopened(model)):
            assert [notice["text"] for notice in blocks(conversation, "notice")] == [
                "Sources:\n1. Tides␛[2J (https://a.test/t)\n2. Almanac"
            ]
            assert [(c["name"], c["status"]) for c in blocks(conversation, "tool")] == [
                ("web_search", "completed")
            ]


async def test_media_that_the_model_was_not_given_is_named(b4_server, b4_target):
    part = {"index": 1, "type": "image", "reason": "tool_result_media_unsupported"}
    dropped = "content_parts_dropped", {"model": "gpt-5-mini", "toolCallId": "c", "parts": [part]}
    b4_server.queue(Run([dropped, call_frame(TASK), *under(TASK, dropped)], [said("Hm.")]))
    async with open_model(b4_target) as model:
        conversation = await turn(model, "look")
    (own,), (nested,) = blocks(conversation, "notice"), blocks(conversation, "tool")[0]["children"]
    assert own == nested
    assert own["text"] == (
        "gpt-5-mini was not given these parts of a tool's result: "
        "image (tool result media unsupported)."
    )


async def test_a_bare_error_of_nodes_gets_a_next_step(b4_server, b4_target):
    b4_server.queue(Run([("chunk", "Half")], output={"error": "terminated"}))
    async with open_model(b4_target) as model:
        conversation = await turn(model, "hello")
    (shown,) = blocks(conversation, "notice")
    assert shown["text"].startswith("terminated. A connection broke off")
    assert shown["text"].endswith("Send a message to go on.")
    assert conversation.follower.outcome.error == "terminated"


async def test_a_silent_model_shows_as_waiting_until_esc(b4_server, b4_target, monkeypatch):
    """The client's limits are far shorter here than the silence, and it holds on."""
    monkeypatch.setattr(run_follower, "LONG_SILENCE_S", 0.1)
    monkeypatch.setattr(run_follower, "TICK_S", 0.1)
    monkeypatch.setattr(client, "STREAM_SILENCE_S", 1)
    monkeypatch.setattr(client, "TIMEOUT", httpx.Timeout(1))

    def pings():
        while not b4_server.cancelled.wait(0.02):
            yield PING

    b4_server.queue(Run(pings(), output={"cancelled": True}))
    async with open_screen(b4_target, size=(80, 24)) as screen:
        await screen.see("ready")
        await screen.submit("hi")
        waited = re.compile(r"waiting for the model · ([2-9]|\d\d) s · Esc stops")
        await screen.until(lambda: waited.search(screen.text))
        await screen.press("escape")
        await screen.see("Stopped.")
        await screen.see_no("waiting for")
    assert len(b4_server.bodies("/runs/stream")) == 1
    assert len(b4_server.bodies(f"/threads/{THREAD}")) == 1


@pytest.mark.parametrize("shown", [8, 40])
async def test_a_secret_at_the_cut_of_a_long_refusal_is_masked(shown):
    secret = "sk-" + "0123456789" * 5
    refusal = {"error": {"message": "x " * ((client.MAX_ERROR_CHARS - shown) // 2) + secret}}
    with replaying([exchange("POST", "/threads", refusal, 400)]) as server:
        async with open_model(attached(server.url), secrets=[secret]) as model:
            (told,) = blocks(await turn(model, "hello"), "notice")
    assert "x x ••••••" in told["text"]
    assert "sk-01" not in told["text"]
