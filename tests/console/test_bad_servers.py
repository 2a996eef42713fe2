"""Servers that misbehave."""

import socket

import pytest

from b4tui.client import body as response_body
from b4tui.client.address import Address
from b4tui.core.errors import B4Error
from tests.support.console import attached, blocks, open_model, turn
from tests.support.recordings import exchange, replaying, stream
from tests.support.waiting import eventually

THREAD = {"thread_id": "t", "status": "idle", "updated_at": "2027-01-01T00:00:00.000Z"}
CREATED = exchange("POST", "/threads", THREAD)
RUN = "/threads/t/runs/stream"


async def one_turn(*script):
    with replaying([CREATED, *script]) as server:
        async with open_model(attached(server.url)) as model:
            conversation = await turn(model, "hello")
    return conversation, [r["path"] for r in server.received if r["method"] == "POST"]


async def test_unknown_and_malformed_events_are_ignored():
    frames = [("weather", {}), ("tool_call", 7), ("chunk", "Hi"), ("interrupt", None), ("done", {})]
    conversation, _ = await one_turn(stream(RUN, *frames))
    assert [answer["text"] for answer in blocks(conversation, "answer")] == ["Hi"]
    assert not conversation.follower.outcome.error


async def test_half_a_frame_marks_the_turn_and_the_message_is_not_sent_twice():
    cut = b'event: chunk\ndata: "Hi"\n\nevent: chunk\ndata: "th'
    conversation, posts = await one_turn(
        exchange("POST", RUN, cut, content_type="text/event-stream"),
        exchange("GET", "/threads/t", THREAD),
    )
    assert posts == ["/threads", RUN]
    assert "cut short" in blocks(conversation, "notice")[0]["text"]
    assert conversation.draft == ""


@pytest.mark.parametrize(
    ("status", "cause"), [(200, "does not answer like"), (401, "--header"), (500, "answered 500")]
)
async def test_a_web_page_for_an_answer_is_explained(status, cause):
    conversation, _ = await one_turn(exchange("POST", RUN, b"<html>", status, "text/html"))
    assert cause in blocks(conversation, "notice")[0]["text"]


@pytest.mark.parametrize(("depth", "notices"), [(500, []), (100_000, [True])])
async def test_deep_arguments_are_shown_or_refused(depth, notices):
    data = b'{"id": "1", "name": "dig", "input": %b}' % (b"[" * depth + b"]" * depth)
    body = b"event: tool_call\ndata: %b\n\nevent: done\ndata: {}\n\n" % data
    conversation, _ = await one_turn(exchange("POST", RUN, body, content_type="text/event-stream"))
    assert ["too deeply" in notice["text"] for notice in blocks(conversation, "notice")] == notices
    assert not conversation.transcript.running


@pytest.mark.parametrize("content_type", ["text/event-stream", "text/html"])
async def test_an_endless_answer_is_cut_off(monkeypatch, content_type):
    monkeypatch.setattr(response_body, "MAX_MESSAGE_BYTES", 2**20)
    status = 200 if "event" in content_type else 500
    conversation, _ = await one_turn(
        exchange("POST", RUN, b"data: " + b"x" * 2**21, status, content_type)
    )
    assert "more than 1 MiB" in blocks(conversation, "notice")[0]["text"]


async def test_nothing_listening_is_shown_and_the_message_kept():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with open_model(attached(f"http://127.0.0.1:{unused.getsockname()[1]}")) as model:
            await eventually(lambda: model.connection.status.phase == "failed")
            assert "Cannot reach" in model.connection.status.detail
            assert (await turn(model, "hello")).draft == "hello"


async def test_headers_are_sent_and_loopback_skips_the_proxy(monkeypatch):
    with replaying([]) as proxy, replaying([]) as server:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        async with open_model(attached(server.url, headers=["X-Key: abc"])) as model:
            await model.connection.client()
    assert (server.received[0]["headers"]["X-Key"], proxy.received) == ("abc", [])


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("localhost:3000", []),
        ("http://h/?token=hunter22", []),
        ("http://h", ["A: hunter22\r\nB: c"]),
    ],
)
def test_a_bad_address_is_refused_without_repeating_it(url, headers):
    with pytest.raises(B4Error) as raised:
        Address.parse(url, headers)
    assert "hunter22" not in str(raised.value)
