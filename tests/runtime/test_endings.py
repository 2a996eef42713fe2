"""A reply that is no whole answer is marked, kept, and fails its turn."""

import asyncio
import json
import threading

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from b4tui.core.errors import B4Error
from b4tui.core.models.reply_endings import IncompleteReplyError
from b4tui.runtime.memory.distiller import Distiller
from tests.support.model_server import Raw, Reply
from tests.support.providers import PROVIDERS, Anthropic, Gemini, Ollama, Say, ToolCall
from tests.support.replies import ENV_FILE, Caller, chunk, provider_server
from tests.support.runtime import calls, say
from tests.support.terminal import run
from tests.support.waiting import eventually

LISTING = [ToolCall("listDir", {"path": "a"}), ToolCall("listDir", {"path": "b"})]
CUT_CALL = {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "listDir"}}]}
CUT = Raw.events(chunk({"content": "Half an"}), chunk(CUT_CALL, "length"), "[DONE]")
# Where a provider has no word of its own for an ending, it uses that of another.
OTHER_CODES = {
    (Anthropic, "filter"): "refusal",
    (Gemini, "refusal"): "content_filter",
    (Ollama, "filter"): None,
    (Ollama, "refusal"): None,
}


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_providers_endings_are_told_apart(provider):
    endings = [
        (Say("Half", end="length"), "token_limit"),
        (Say("Half", calls=LISTING, end="length", cut_at=0), "token_limit"),
        (Say("Half", end="filter"), "content_filter"),
        (Say("Not that.", end="refusal"), "refusal"),
        (Say("Half", end="drop"), "stream_cut"),
        (Say("Half", calls=LISTING, end="drop", cut_at=0), "stream_cut"),
        (Say(end="drop"), "stream_cut"),
        (Say(), "empty_reply"),
        (Say(reasoning="Hm"), "empty_reply"),
    ]
    if provider in (Gemini, Ollama):  # The others pass a call on as the model wrote it.
        endings.append((Say(calls=LISTING, end="malformed"), "malformed_call"))
    with provider_server(provider) as server:
        caller = Caller(server.model)
        for reply, code in endings:
            if not (code := OTHER_CODES.get((provider, reply.end), code)):
                continue
            server.queue(reply)

            with pytest.raises(IncompleteReplyError) as raised:
                await caller.ask()

            notice = {"level": "error", "code": code, "message": str(raised.value)}
            (kept,) = caller.reply.so_far()
            assert caller.of("notice") == kept.additional_kwargs["b4_notices"] == [notice], reply
            assert reply.text in kept.text + notice["message"], reply
            assert kept.additional_kwargs.get("reasoning_content", "") == reply.reasoning, reply
            assert kept.tool_calls == [], reply
            assert ("did not run" in notice["message"]) == bool(reply.calls), reply


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_providers_whole_reply_is_kept_whole(provider):
    wanted = [*LISTING, ToolCall("listDir", {"path": '{"looks": "like JSON"}'})]
    with provider_server(provider) as server:
        server.queue(Say("Looking.", "Let me see", wanted))
        caller = Caller(server.model)
        message = await caller.ask()

    assert (message.text, "".join(caller.of("reasoning"))) == ("Looking.", "Let me see")
    assert [call["args"] for call in message.tool_calls] == [call.args for call in wanted]
    assert message.content[0] not in ("", {"type": "text", "text": ""})
    counts = [message.usage_metadata[f"{kind}_tokens"] for kind in ("input", "output", "total")]
    assert (counts, caller.of("notice")) == ([120, 12, 132], [])
    if provider in (Anthropic, Gemini):
        assert all(signature in message.model_dump_json() for signature in server.issued)
        assert server.issued


async def test_a_blocked_prompt_is_a_content_filter(llm, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", llm.url)
    llm.queue(Raw.events({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    with pytest.raises(IncompleteReplyError, match=r"content filter.*“PROHIBITED_CONTENT”"):
        await Caller("gemini-3-pro-preview").ask()


async def test_a_promised_call_that_never_comes_is_malformed(llm):
    llm.queue(Raw.events(chunk({"content": "I will look."}, "tool_calls")))
    with pytest.raises(IncompleteReplyError, match="tool call"):
        await Caller().ask()


async def test_a_connection_that_breaks_is_a_cut_stream(llm):
    answer = Raw.events(chunk({"content": "Half"}))
    answer.headers["content-length"] = "9999"
    llm.queue(answer)
    with pytest.raises(IncompleteReplyError, match=r"stream stopped.*peer closed connection"):
        await Caller().ask()


async def test_a_model_that_the_app_built_needs_a_reason_only_if_its_provider_gives_one(llm):
    options = {"model": "test", "api_key": "test", "base_url": llm.url}
    llm.queue(*[Raw.events(chunk({"content": "Half"}))] * 2)
    with pytest.raises(IncompleteReplyError, match="stream stopped"):
        await Caller(ChatOpenAI(**options)).ask()
    assert (await Caller(ChatOpenAI(**options, require_finish_signal=False)).ask()).text == "Half"

    class Custom:
        def bind_tools(self, tools):
            return self

        async def astream(self, request):
            usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
            for word in ("Who", "le"):
                yield AIMessageChunk(word, usage_metadata=usage)

    message = await Caller(Custom()).ask()
    assert (message.text, message.usage_metadata["total_tokens"]) == ("Whole", 6)


async def test_a_cut_reply_fails_its_turn_and_the_thread_goes_on(serve, llm):
    runtime = await serve()
    llm.queue(CUT)

    events = await runtime.send()

    (notice,) = events.of("notice")
    assert (notice["code"], events.output) == ("token_limit", {"error": notice["message"]})
    assert events.of("tool_call") == events.of("step") == []
    state = await runtime.get("/state")
    assert state["metadata"]["b4:turn"]["status"] == "failed"
    kept = state["values"]["messages"][-1]["kwargs"]
    assert (kept["content"], kept["tool_calls"]) == ("Half an", [])
    assert kept["additional_kwargs"]["b4_notices"] == [notice]
    assert (await runtime.send()).text == "OK."
    assert llm.requests[-1]["messages"][-2]["content"] == "Half an"


async def test_run_says_why_and_exits_with_1(served, llm):
    llm.queue(CUT, CUT)
    command = ("run", "/chat", "--url", served.address.url, "--cwd", served.app.root)

    shown = await asyncio.to_thread(run, *command, "go")
    reported = await asyncio.to_thread(run, *command, stdin=json.dumps(say("go")["input"]))

    assert (shown.returncode, shown.stdout.strip()) == (1, "Half an")
    assert shown.stderr.count("token limit") == 1
    assert (reported.returncode, json.loads(reported.stdout)["status"]) == (1, "failed")
    assert "token limit" in reported.stderr


async def test_a_subagents_cut_answer_fails_its_task_and_a_late_viewer_sees_why(serve, llm):
    helper = "from b4tui.sdk import Agent\nagent = Agent('openai:test', description='Helps')"
    runtime = await serve({"src/app/chat/subagents/helper/index.py": helper})
    joined = threading.Event()

    def held():
        joined.wait(30)
        yield {"content": "It failed."}

    llm.queue(calls(("task", {"subagent": "helper", "input": "count"})), CUT, held())
    events, running = runtime.in_background(body=say("go"))
    await eventually(lambda: events.results)
    late, watching = runtime.in_background()
    await eventually(lambda: late)
    joined.set()
    await running
    await watching

    (notice,) = events.of("subagent.notice")
    assert (notice["code"], notice["subagent"]) == ("token_limit", "helper")
    assert {"type": "subagent.notice", "data": notice} in late.of("state")[0]["turn"]
    assert "final_message" not in events.of("subagent.end")[0]
    assert events.outcomes == ["failed"]
    told = llm.requests[-1]["messages"][-1]["content"]
    assert all(part in told for part in ("did not finish", "token limit", "Half an"))


async def test_a_cut_answer_is_not_distilled_into_memory(llm):
    llm.queue(Reply("Whole"), CUT)
    distiller = Distiller({}, ENV_FILE)
    assert await distiller.complete("test", "openai", "Sum up", "text") == "Whole"
    with pytest.raises(B4Error, match="token limit"):
        await distiller.complete("test", "openai", "Sum up", "text")


async def test_a_call_that_ollama_cannot_parse_is_marked_when_no_text_came_before_it():
    with provider_server(Ollama) as server:
        server.queue(Say(end="malformed"))
        with pytest.raises(IncompleteReplyError, match=r"could not read: “error parsing.*input”"):
            await (caller := Caller(server.model)).ask()
    assert [notice["code"] for notice in caller.of("notice")] == ["malformed_call"]
