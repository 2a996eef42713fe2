"""What is sent to each provider, held to servers that refuse what that provider refuses."""

import json
from functools import partial

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from b4tui.runtime.models.adjustments import is_overflow, room_after
from b4tui.runtime.runners.agent.turn import thread_config
from tests.support.providers import (
    PROVIDERS,
    Anthropic,
    ChatCompletions,
    Gemini,
    HttpError,
    Ollama,
    Responses,
    Say,
    ToolCall,
)
from tests.support.providers.fleet import Fleet

LIST = ToolCall("listDir", {})
READ = ToolCall("readFile", {"path": "notes.txt"})
PLAN = ToolCall("writeTodos", {"todos": [{"content": "Fly", "status": "pending"}]})
SUMMARIZING = {"summarization": {"enabled": True, "maxTokens": 1, "keepRecentTurns": 1}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SHAPES = '''
    from enum import Enum
    from typing import Annotated, Any, Literal
    from pydantic import BaseModel, Field

    class Color(Enum):
        RED = "red"

    class Point(BaseModel):
        latitude: float

    class Tree(BaseModel):
        span: tuple[int, str]
        branches: list["Tree"]

    def draw(
        size: tuple[int, int], at: Point, color: Color, tree: Tree, labels: dict[str, int],
        anything: Any, either: int | str, title: Literal[1, 2] = 1, rest: list | None = None,
        width: Annotated[int | None, Field(ge=3, description="In dots.")] = None,
    ) -> str:
        """Draw."""
        return "drawn"
'''


@pytest.fixture
def fleet(tmp_path):
    return partial(Fleet.serving, tmp_path)


def sent(server, index=-1):
    return json.dumps(server.requests[index])


def shortenings(events):
    return [notice for notice in events.of("notice") if notice["code"] == "history_shortened"]


async def test_a_thread_goes_through_every_provider_and_reasoning_goes_only_to_its_maker(fleet):
    servers = [
        *(provider() for provider in PROVIDERS),
        ChatCompletions("reasoning_content", name="deepseek-v4"),
        ChatCompletions("thought_signature", name="gemini-3"),
        ChatCompletions("short_ids", "alternation", "one_system"),
    ]
    async with fleet(*servers) as app:
        for number, server in enumerate(servers):
            server.queue(Say("\n", f"thought-{number}", [READ, LIST]), Say(reasoning="Hm."))
            assert (await app.send(server)).outcomes == ["completed", "completed"]
        for number, server in enumerate(servers):
            assert ((await app.send(server)).text, server.rejected) == ("OK.", [])
            thoughts = [n for n in range(len(servers)) if f"thought-{n}" in sent(server)]
            assert thoughts == [number], server.model
            assert "b4_" not in sent(server)
    assert '"thought_signature": "sig' in sent(servers[-2], 1)
    assert any(signature in sent(servers[3], 1) for signature in servers[3].issued)


async def test_a_history_that_is_broken_in_the_store_is_mended_in_the_request_alone(fleet):
    def call(call_id, name="listDir"):
        return {"id": call_id, "name": name, "args": {}}

    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "old", "index": 0}
    use = {"type": "tool_use", "id": "toolu_1", "name": "listDir", "input": {}}
    history = [
        HumanMessage(" "),
        AIMessage(["", thinking, use], tool_calls=[call("toolu_1")]),
        ToolMessage("[]", tool_call_id="toolu_1"),
        ToolMessage("twice", tool_call_id="toolu_1"),
        AIMessage(["", {"type": "text", "text": "Done.", "index": 0}]),
        AIMessage("", additional_kwargs={"reasoning_content": "Only this."}),
        ToolMessage("orphan", tool_call_id="nobody"),
        HumanMessage(["bare", {"type": "text", "text": ""}]),
        AIMessage("", tool_calls=[call("toolu_1"), call("a.b:" * 20, "no such tool")]),
        ToolMessage("", tool_call_id="a.b:" * 20),
    ]
    servers = [*(p() for p in PROVIDERS), ChatCompletions("alternation", "short_ids")]
    async with fleet(*servers) as app:
        graph = app.runtime.server._service.engine.graph
        await graph.aupdate_state(thread_config("t"), {"messages": history}, "model")
        await graph.aupdate_state(thread_config("t"), {"messages": [HumanMessage("on")]}, "model")
        for server in servers:
            assert ((await app.send(server)).text, server.rejected) == ("OK.", [])
            assert "orphan" not in sent(server)
            assert "It may have taken effect" in sent(server)
        assert (await graph.aget_state(thread_config("t"))).values["messages"][:10] == history


async def test_claude_keeps_its_thinking_until_the_prefix_changes_and_is_asked_to_cache(fleet):
    def thoughts(request):
        blocks = (b for m in request["messages"] for b in m["content"] if isinstance(b, dict))
        return [block["thinking"] for block in blocks if block["type"] == "thinking"]

    note = ToolCall("writeFile", {"path": "AGENTS.md", "content": "Mind the gap."})
    steps = {"a": LIST, "b": PLAN, "c": LIST, "d": LIST, "e": note}
    async with fleet(claude := Anthropic()) as app:
        claude.queue(*(Say(reasoning=thought, calls=[call]) for thought, call in steps.items()))
        assert ((await app.send(claude)).text, claude.rejected) == ("OK.", [])

    assert [thoughts(request) for request in claude.requests] == [
        *([], ["a"]),
        *([], ["c"], ["c", "d"]),
        [],
    ]
    stable = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    for request in claude.requests:
        assert (request["system"][0], request["cache_control"]) == (stable, {"type": "ephemeral"})


async def test_a_summary_joins_the_one_system_message_and_a_cut_one_is_not_kept(fleet):
    servers = [ChatCompletions("one_system"), Anthropic()]
    async with fleet(*servers, config=SUMMARIZING) as app:
        for thread, server in zip("ab", servers, strict=True):
            server.queue(Say("One.", "Hm."), Say("It was", end="length"), Say("Two.", "Hm."))
            await app.send(server, thread=thread)
            assert "runningSummary" not in (await app.send(server, thread=thread)).output
            server.queue(Say("It went well."))
            assert ((await app.send(server, thread=thread)).text, server.rejected) == ("OK.", [])
            assert "Summary of earlier conversation:\\nIt went well." in sent(server)


@pytest.mark.parametrize(
    "rule",
    [
        *("reasoning_content", "known_fields", "thought_signature"),
        *("single_call", "no_system", "no_tool_role"),
    ],
)
async def test_what_a_compatible_server_needs_is_learnt_from_one_rejection(fleet, rule):
    other, server = ChatCompletions(), ChatCompletions(rule)
    async with fleet(other, server) as app:
        other.queue(Say(calls=[READ, LIST, ToolCall("deploy", {"env": "a"})]))
        parked = await app.send(other)
        # The app's model is changed while a prompt waits.
        app.runtime.server._service._runners["/r0#agent"].route._model.cache_clear()
        other.environment = server.environment
        server.queue(*[Say(reasoning="Hm.", calls=[LIST])] * 2)
        assert (await app.answer(other, parked, "once")).text == "OK."
        assert (await app.send(other)).text == "OK."
    assert len(server.rejected) == 1
    assert all(words in sent(server) for words in ("Be brief.", "notes.txt", "deployed to a"))


@pytest.mark.parametrize("provider", [Responses, Anthropic, Gemini])
async def test_a_thread_outlives_signatures_that_its_provider_no_longer_knows(fleet, provider):
    async with fleet(server := provider()) as app:
        server.queue(Say(reasoning="stale", calls=[LIST]))
        await app.send(server)
        server.issued.clear()
        server.queue(Say(reasoning="fresh", calls=[LIST]))
        assert (await app.send(server)).text == "OK."
    assert (len(server.rejected), "fresh" in sent(server)) == (1, True)


async def test_a_refused_image_fails_its_own_turn_and_no_later_one(fleet):
    def respond(request):
        refusal = HttpError(400, "image input is not supported")
        return refusal if "image_url" in json.dumps(request) else Say("OK.")

    async with fleet(server := ChatCompletions(respond=respond)) as app:
        assert "image input is not supported" in (await app.send(server, [IMAGE])).output["error"]
        assert (await app.send(server)).text == "OK."
    assert "An attachment was left out." in sent(server)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_history_past_the_window_is_shortened_and_the_transcript_says_so(fleet, provider):
    async with fleet(server := provider(window=5000)) as app:
        turns = [await app.send(server, f"turn-{n} " + "word " * 500) for n in range(6)]
        overflows = server.overflows
        server.queue(Say(reasoning="Hm.", calls=[LIST]))
        last = await app.send(server, "turn-6 " + "word " * 500)

    assert [events.text for events in (*turns, last)] == ["OK."] * 7
    assert (shortenings(turns[0]), server.rejected) == ([], [])
    assert 0 < overflows == server.overflows < 3
    assert ["turn-0" in sent(server), "turn-6" in sent(server)] == [False, True]
    (notice,) = shortenings(last)
    stored = [message["kwargs"] for message in last.output["messages"]]
    assert stored[-3]["additional_kwargs"]["b4_notices"] == [notice]
    assert (len(stored), len(stored[0]["content"])) == (16, 2507)


async def test_one_huge_message_call_or_result_loses_its_middle_and_the_rest_stays(fleet):
    huge = "start " + "語 " * 30_000 + "finish"
    echo = 'def echo(text: str) -> str:\n    """Echo."""\n    return text[:8000]\n'
    async with fleet(server := Responses(window=9000), tools={"echo": echo}) as app:
        await app.send(server, "My name is Ada.", thread="a")
        assert (await app.send(server, huge, thread="a")).text == "OK."
        assert all(word in sent(server) for word in ("Ada", "start", "were left out", "finish"))

        server.queue(Say(calls=[ToolCall("echo", {"text": huge})] * 3))
        assert (await app.send(server, "Echo it.", thread="b")).text == "OK."
        assert ("Echo it." in sent(server), server.rejected) == (True, [])


async def test_a_window_too_small_for_the_tools_is_named_and_not_remembered(fleet):
    async with fleet(server := ChatCompletions(window=200)) as app:
        failed = await app.send(server, "word " * 1000)
        assert "no room for messages" in failed.output["error"]
        server.window = None
        assert shortenings(await app.send(server)) == []


async def test_what_is_too_long_to_summarize_at_once_is_summarized_in_batches(fleet):
    def respond(request):
        if "tools" in request:
            return Say("OK.")
        words = request["messages"][0]["content"].split()
        return Say(" ".join(word for word in words if word.startswith("turn-")))

    config = {"summarization": {"enabled": True, "maxTokens": 3300, "keepRecentTurns": 1}}
    server = ChatCompletions("no_system", window=3000, respond=respond)
    async with fleet(server, config=config) as app:
        turns = [await app.send(server, f"turn-{n} " + "word " * 600) for n in range(6)]
    assert turns[-1].output["runningSummary"]["summary"] == "turn-0 turn-1 turn-2 turn-3 turn-4"


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("request (9000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("Input tokens exceed the configured limit of 272000 tokens.", 272_000),
        ("This model's maximum prompt length is 131072 but the request contains more", 131_072),
        ("Your request exceeded model token limit: 262144", 262_144),
        ("the input length exceeds the context length", None),
        ("{'type': 'request_too_large'}", None),
    ],
)
def test_other_servers_words_for_an_overflow_are_understood(words, window):
    assert is_overflow(Exception(words))
    assert room_after(Exception(words), 10**7, 0) == (int(window * 3.2) if window else 6 * 10**6)


def test_the_servers_own_count_sets_the_room_for_text_that_is_dense_in_tokens():
    error = Exception("prompt is too long: 20000 tokens > 10000 maximum")
    assert room_after(error, sent=38_000, fixed=2000) == 14_000


async def test_every_provider_gets_all_that_a_tools_signature_says(fleet):
    servers = [provider() for provider in PROVIDERS]
    async with fleet(*servers, tools={"draw": SHAPES}) as app:
        for server in servers:
            assert ((await app.send(server)).text, server.rejected) == ("OK.", [])
            tools = json.dumps(server.requests[-1]["tools"]).replace("\\", "").replace(" ", "")
            for told in ("latitude", '["red"]', '"maxItems":2', '"minimum":3', "Indots.", "span"):
                assert told in tools, server.model
            assert "Default:1" in tools
            assert ("$defs/Point" in tools, '"Tree":{' in tools) == (False, True)

    ollama = next(server for server in servers if isinstance(server, Ollama))
    draw = next(t["function"] for t in ollama.requests[0]["tools"] if "Draw." in str(t))
    types = {name: schema["type"] for name, schema in draw["parameters"]["properties"].items()}
    assert (types["at"], types["color"], types["width"]) == (
        "object",
        "string",
        ["integer", "null"],
    )


async def test_an_overflow_is_known_by_its_status_or_by_other_words(fleet):
    overflows = [
        HttpError(413, "Request Entity Too Large"),
        HttpError(400, "The input token count (9000) exceeds the maximum number of tokens allowed"),
        HttpError(422, "`inputs` tokens + `max_new_tokens` must be <= 4096."),
    ]
    async with fleet(server := ChatCompletions()) as app:
        for overflow in overflows:
            server.queue(overflow)
            assert (await app.send(server, "word " * 9000)).text == "OK."


async def test_a_rate_limit_that_names_a_thinking_model_costs_no_reasoning(fleet):
    async with fleet(server := ChatCompletions()) as app:
        server.queue(Say("One.", reasoning="Hm."), HttpError(429, "Slow down on kimi-k2-thinking"))
        texts = [(await app.send(server)).text for _ in range(3)]
    assert texts == ["One.", "", "OK."]
    assert "Hm." in sent(server)


async def test_a_model_that_keeps_writing_broken_arguments_fails_its_turn(fleet):
    broken = Say(calls=[READ], end="malformed")
    async with fleet(server := ChatCompletions()) as app:
        server.queue(broken, broken, Say(calls=[READ]), broken, broken, broken)
        events = await app.send(server)
        assert [notice["code"] for notice in events.of("notice")] == ["malformed_call"]
        assert (len(server.requests), len(events.of("tool_call")), len(events.results)) == (6, 5, 5)
        assert ((await app.send(server)).text, server.rejected) == ("OK.", [])
