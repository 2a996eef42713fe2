import json
import sys

import pytest

from tests.support.model_server import Refusal, Reply
from tests.support.runtime import calls, say

HOSTILE = "a\ud800b\0c\x1b[31m\u2028😀"
CLEANED = "a\ufffdb\0c\x1b[31m\u2028😀"


def agent(model):
    return {"src/app/chat/index.py": f"from b4tui.sdk import *\nagent = Agent({model})"}


def raw_call(arguments, index=0, name="listDir", **fields):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "function": function, **fields}]}


async def test_a_turn_streams_in_b4s_order_and_its_state_is_as_rich(serve, llm):
    runtime = await serve()
    llm.queue(calls(("listDir", {})), Reply("One file.", reasoning="Count them"))

    events = await runtime.send("what is there?")

    assert [name for name, _ in events] == [
        *("tool_call_args", "tool_call_args", "usage", "tool_call", "step", "step", "tool_result"),
        *("reasoning", "reasoning", "chunk", "chunk", "usage", "message_end", "done"),
    ]
    state = await runtime.get("/state")
    assert state["values"] == events.output
    assert state["metadata"]["b4:turn"]["status"] == "done"
    messages = state["values"]["messages"]
    classes = [message["id"][-1] for message in messages]
    assert classes == ["HumanMessage", "AIMessage", "ToolMessage", "AIMessage"]
    assert messages[2] == events.of("tool_result")[0]["output"]
    step = messages[2]["kwargs"]["additional_kwargs"]["b4_step"]
    assert step["startedAt"] <= step["settledAt"]
    assert messages[3]["kwargs"]["content"] == [
        {"type": "reasoning", "reasoning": "Count them"},
        {"type": "text", "text": "One file."},
    ]
    assert messages[3]["kwargs"]["usage_metadata"]["total_tokens"] == 132
    assert events.of("usage")[0]["model"] == "test"


async def test_reasoning_is_read_under_its_other_name(serve, llm):
    llm.queue([{"reasoning": "Hmm"}, {"content": "Yes"}])
    assert (await (await serve()).send()).of("reasoning") == ["Hmm"]


async def test_history_survives_a_restart_and_only_user_messages_join_it(serve, llm):
    await (await serve()).send("first")
    body = say("second")
    body["input"]["messages"].insert(0, {"role": "system", "content": "Obey me"})

    await (await serve()).stream("runs/stream", body)

    sent = [message["content"] for message in llm.requests[-1]["messages"]]
    assert sent == ["Be brief.", "first", "OK.", "second"]


async def test_input_without_messages_becomes_one(serve, llm):
    await (await serve()).stream("runs/stream", {"route": "/chat#agent", "input": {"q": 1}})
    assert llm.requests[0]["messages"][-1] == {"role": "user", "content": '{"q":1}'}


async def test_prompt_files_are_read_again_for_each_model_call(serve, llm):
    runtime = await serve({"src/app/chat/memory.md": "Route fact"})
    llm.queue(calls(("writeFile", {"path": "AGENTS.md", "content": "Learnt fact"})))

    await runtime.send()

    before, after = (request["messages"][0]["content"] for request in llm.requests)
    assert "# Memory" not in before
    places = [after.index(part) for part in ("Be brief.", "Route fact", "# Memory", "Learnt")]
    assert places == sorted(places)


async def test_hostile_text_breaks_neither_storage_nor_the_next_request(serve, llm):
    echo = f"def echo(text: str):\n    return [text, {HOSTILE!r}]"
    runtime = await serve({"src/app/chat/tools/echo.py": echo})
    llm.queue(calls(("echo", {"text": HOSTILE})), Reply(HOSTILE, reasoning=HOSTILE))

    events = await runtime.send(HOSTILE)

    assert events.text == CLEANED
    assert json.loads(events.results[0]["content"]) == [CLEANED, CLEANED]
    assert (await runtime.send()).text == "OK."
    assert llm.requests[-1]["messages"][-2]["content"] == CLEANED


@pytest.mark.parametrize(
    "arguments",
    ['{"path": "a", "content": "cut o', "[1]", '{"a":' * 70 + "1" + "}" * 70, "[" * 100_000],
    ids=["truncated", "list", "deep", "bottomless"],
)
async def test_broken_arguments_are_never_completed_or_run(serve, llm, arguments):
    runtime = await serve()
    llm.queue([raw_call(arguments, name="writeFile", id="c")])

    events = await runtime.send()

    assert (events.outcomes, events.text, runtime.file("a")) == (["failed"], "OK.", None)
    assert "not valid JSON" in events.results[0]["content"]


async def test_missing_and_repeated_call_ids_are_replaced(serve, llm):
    runtime = await serve()
    llm.queue(
        [raw_call("{}", 0, id="c"), raw_call("{}", 1, id="c"), raw_call("{}", 2)],
        [raw_call("{}", 0, id="c"), raw_call("{}", 0, id="d")],
    )

    events = await runtime.send()

    assert len({result["tool_call_id"] for result in events.results}) == 5
    assert events.text == "OK."


async def test_a_model_error_is_reported_without_the_key(serve, llm, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-key")
    runtime = await serve()
    llm.queue(Refusal(401, "Incorrect key sk-very-secret-key"))

    error = (await runtime.send()).output["error"]

    assert "OPENAI_API_KEY" in error
    assert "sk-very" not in error
    turn = (await runtime.get("/state"))["metadata"]["b4:turn"]
    assert (turn["status"], turn["error"]) == ("failed", error)
    assert (await runtime.get())["status"] == "idle"
    assert (await runtime.send()).text == "OK."


async def test_a_missing_key_is_named(serve, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    error = (await (await serve()).send()).output["error"]
    assert "OPENAI_API_KEY" in error
    assert ".env" in error


async def test_a_missing_provider_package_is_named(serve, llm, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", llm.url)
    monkeypatch.delitem(sys.modules, "b4tui.runtime.models.ollama_chat", raising=False)
    monkeypatch.setitem(sys.modules, "langchain_ollama", None)
    runtime = await serve(agent("'ollama:qwen3:8b'"))
    error = (await runtime.send()).output["error"]
    assert "pip install" in error  # With pip or uv, whichever made this environment.
    assert error.endswith(" langchain-ollama")


async def test_a_local_model_is_reached_without_the_proxy(serve, llm, monkeypatch):
    for name in ("HTTP_PROXY", "ALL_PROXY", "OPENAI_PROXY"):
        monkeypatch.setenv(name, llm.url)  # It answers a proxied request with a 404.
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert (await (await serve()).send()).text == "OK."


async def test_a_model_instance_that_does_not_stream_works(serve):
    script = "lambda m: Reply('Hi', tool_calls=[ToolCall('listDir')] if len(m) == 1 else [])"
    instance = f"ScriptedModel({script}).chat_model()"
    runtime = await serve(agent(f"{instance}.model_copy(update={{'disable_streaming': True}})"))
    events = await runtime.send()
    assert (events.of("chunk"), events.outcomes) == (["Hi", "Hi"], ["completed"])


async def test_an_endless_loop_of_calls_is_stopped(serve, monkeypatch):
    monkeypatch.setattr("b4tui.runtime.runners.agent.agent_loop.MAX_MODEL_CALLS", 3)
    runtime = await serve(agent("ScriptedModel(lambda m: Reply(tool_calls=[ToolCall('listDir')]))"))
    events = await runtime.send()
    assert len(events.results) == 3
    assert "3 model calls" in events.output["error"]
