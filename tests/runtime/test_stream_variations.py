"""The ways in which Chat Completions servers differ from OpenAI's own.

Many are those that other clients allow for: StreamingToolCallTracker in the Vercel AI SDK,
OpenAIStreamedResponse in pydantic-ai, and streaming_chunk_builder_utils.py in LiteLLM.
"""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage

from b4tui.core.errors import B4Error
from b4tui.runtime.models.call_drafts import CallDrafts
from tests.support.model_server import USAGE, Raw
from tests.support.replies import Caller, chunk

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")

A, B = '{"path": "a"}', '{"path": "b"}'
ONE = [("listDir", {"path": "a"})]
TWO = [*ONE, ("listDir", {"path": "b"})]
NAME = "listDir"


def part(index=None, id=None, name=None, arguments=None, **fields):
    function = {"name": name, "arguments": arguments}
    given = {"index": index, "id": id, "function": function, **fields}
    return {key: value for key, value in given.items() if value is not None}


FRAGMENTS = {
    "interleaved": (
        TWO,
        [part(0, "x", NAME, A[:4]), part(1, "y", NAME, B), part(0, arguments=A[4:])],
    ),
    "no index": (
        TWO,
        [part(None, "x", NAME, A[:4]), part(arguments=A[4:]), part(None, "y", NAME, B)],
    ),
    "no index, interleaved by id": (
        TWO,
        [part(None, "x", NAME, A[:4]), part(None, "y", NAME, B), part(None, "x", None, A[4:])],
    ),
    "no index and no id": (TWO, [part(name=NAME, arguments=A), part(name=NAME, arguments=B)]),
    "an index that starts at 1": (ONE, [part(1, "x", NAME), part(1, arguments=A)]),
    "one index for all": (TWO, [part(0, "x", NAME, A), part(0, "y", NAME, B)]),
    "one index and a blank id": (TWO, [part(0, "", NAME, A), part(0, "", NAME, B)]),
    "one index and one id": (TWO, [part(0, "x", NAME, A), part(0, "x", NAME, B)]),
    "one index, no id, two tools": (
        [*ONE, ("readFile", {})],
        [part(0, None, NAME, A), part(0, None, "readFile", "")],
    ),
    "a late id": (ONE, [part(0, None, NAME, A[:4]), part(0, "x", None, A[4:])]),
    "a number for an id": (ONE, [part(0, 7, NAME, A)]),
    "a new id on each fragment": (ONE, [part(0, "x", NAME, A[:4]), part(0, "y", None, A[4:])]),
    "id and name on each fragment": (
        ONE,
        [part(0, "x", NAME, A[:4]), part(0, "x", NAME, A[4:]), part(0, "x", NAME, "")],
    ),
    "a name in pieces": (ONE, [part(0, "x", "list"), part(0, None, "Dir"), part(0, arguments=A)]),
    "a name that grows": (ONE, [part(0, "x", "list"), part(0, None, NAME, A)]),
    "a late name": (ONE, [part(0, "x", None, A[:4]), part(0, None, NAME, A[4:])]),
    "arguments as an object": (ONE, [part(0, "x", NAME, {"path": "a"})]),
    "a placeholder first": (ONE, [part(0, "x", NAME, "{}"), part(0, arguments=A)]),
    "the whole call again": (
        ONE,
        [part(0, "x", NAME, A[:4]), part(0, arguments=A[4:]), part(0, "x", NAME, A)],
    ),
    "no arguments": ([(NAME, {})], [part(0, "x", NAME)]),
    "blank fragments": (ONE, [None, {"index": 0, "id": "x"}, part(0, None, NAME, A), part(1, "")]),
}


async def test_calls_are_put_together_however_they_are_split(llm):
    caller = Caller()
    for case, (expected, fragments) in FRAGMENTS.items():
        chunks = [chunk({"tool_calls": [fragment]}) for fragment in fragments]
        llm.queue(Raw.events(*chunks, chunk({}, "stop"), "[DONE]"))

        calls = (await caller.ask()).tool_calls

        assert [(call["name"], call["args"]) for call in calls] == expected, case
        assert not caller.reply.faults, case
        assert {e["id"] for e in caller.of("tool_call_args")} == {c["id"] for c in calls}, case
        assert len({call["id"] for call in calls}) == len(expected), case


@settings(max_examples=50)
@given(st.data(), st.booleans(), st.booleans(), st.booleans())
def test_any_split_of_any_arguments_is_joined(data, has_index, has_id, repeats):
    values = st.recursive(st.text('{}" a'), lambda v: st.dictionaries(st.text("ab"), v, max_size=2))
    objects = st.dictionaries(st.text("ab"), values, min_size=1, max_size=2)
    wanted = data.draw(st.lists(objects, min_size=1, max_size=3))
    drafts = CallDrafts(set())
    for number, arguments in enumerate(wanted):
        text = json.dumps(arguments)
        cuts = [0, *sorted(data.draw(st.sets(st.integers(1, len(text) - 1), max_size=4)))]
        for start, end in zip(cuts, [*cuts[1:], None], strict=True):
            head = {"id": f"c{number}" if has_id else None, "name": NAME}
            fragment = {"index": number if has_index else None, "args": text[start:end]}
            drafts.add(fragment | (head if repeats or not start else {}))
    assert [call.arguments() for call in drafts.calls] == wanted


async def test_text_and_token_counts_are_right_however_they_come(llm):
    hi, stop = chunk({"content": "Hi"}), chunk({}, "stop")
    early = {"prompt_tokens": 120, "completion_tokens": 1, "total_tokens": 121}
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Hi"}]
    streams = {
        "a running total in each chunk": [hi | {"usage": early}, stop | {"usage": USAGE}],
        "the total twice": [hi, stop | {"usage": USAGE}, stop | {"usage": USAGE}],
        "zeros after it": [hi | {"usage": USAGE}, stop | {"usage": dict.fromkeys(USAGE, 0)}],
        "no total": [hi, stop | {"usage": USAGE | {"total_tokens": None}}],
        "null choices": [{"choices": None}, hi, stop, {"choices": None, "usage": USAGE}],
        "null deltas": [chunk(None), hi, chunk(None, "stop", usage=USAGE)],
        "usage in the choice": [hi, {"choices": [{"finish_reason": "stop", "usage": USAGE}]}],
        "usage as Groq has it": [hi, stop | {"x_groq": {"usage": USAGE}}],
        "another role": [chunk({"role": "tool", "content": "Hi"}, "stop", usage=USAGE)],
        "content in parts": [chunk({"content": parts}, "stop", usage=USAGE)],
        "an unknown reason": [hi, chunk({}, "eos_token", usage=USAGE)],
        "no reason, but [DONE]": [hi, {"usage": USAGE}, "[DONE]"],
    }
    caller = Caller()
    for case, chunks in streams.items():
        llm.queue(Raw.events(*chunks))
        message = await caller.ask()
        counts = [message.usage_metadata[f"{kind}_tokens"] for kind in ("input", "output", "total")]
        assert (message.content, counts) == ("Hi", [120, 12, 132]), case
        assert caller.of("reasoning") == (["Hm"] if "parts" in case else []), case


async def test_a_stream_under_another_content_type_is_read(llm):
    body = Raw.events(chunk({"content": "Hi"}, "stop")).body
    llm.queue(Raw(f": keep-alive\n\n{body}", headers={"content-type": "text/plain"}))
    assert (await Caller().ask()).text == "Hi"


async def test_the_old_form_of_a_call_is_read(llm):
    call = {"function_call": {"name": NAME, "arguments": A}}
    llm.queue(Raw.events(chunk(call, "function_call")))
    assert (await Caller().ask()).tool_calls[0]["args"] == {"path": "a"}


async def test_an_error_inside_the_stream_is_quoted_in_any_form(llm):
    errors = [
        Raw.events({"error": {"message": "GPU lost"}}).body,
        Raw.events({"error": "GPU lost"}).body,
        Raw.events({"object": "error", "message": "GPU lost"}).body,
        Raw.events({"choices": [{"delta": {}, "error": {"message": "GPU lost"}}]}).body,
        'error: {"code": 500, "message": "GPU lost"}\n\n',
    ]
    caller = Caller()
    for error in errors:
        for opening in ("", Raw.events(chunk({"content": "Hal"})).body):
            llm.queue(Raw(f"{opening}{error}data: [DONE]\n\n"))
            with pytest.raises(B4Error, match="“GPU lost”"):
                await caller.ask()
            assert [m.text for m in caller.reply.so_far()] == (["Hal"] if opening else [])


async def test_a_call_is_not_trusted_to_be_whole_without_a_reason(llm):
    opening = chunk({"tool_calls": [part(0, "x", NAME, "")]})
    llm.queue(Raw.events(opening, "[DONE]"))
    with pytest.raises(B4Error, match="Its call to listDir did not run"):
        await Caller().ask()


async def test_a_reason_that_comes_twice_is_still_read(llm):
    llm.queue(Raw.events(chunk({"content": "Hal"}, "length"), chunk({}, "length"), "[DONE]"))
    with pytest.raises(B4Error, match="token limit"):
        await Caller().ask()


async def test_reasoning_and_signatures_go_back_with_their_own_call(llm):
    signed = {"google": {"thought_signature": "sig"}}
    details = [{"type": "reasoning.encrypted", "data": "sealed"}]
    calls = [part(0, "", NAME, A), part(0, "", NAME, B, extra_content=signed)]
    delta = {"reasoning_content": "Hm", "reasoning_details": details, "tool_calls": calls}
    llm.queue(Raw.events(chunk(delta, "tool_calls")))
    caller = Caller()

    message = await caller.ask()
    await caller.ask(message, *(ToolMessage("", tool_call_id=c["id"]) for c in message.tool_calls))

    sent = llm.requests[-1]["messages"][1]
    assert (sent["reasoning_content"], sent["reasoning_details"]) == ("Hm", details)
    assert [call.get("extra_content") for call in sent["tool_calls"]] == [None, signed]
