"""The encoder and the decoder are each other's inverse, for every event that a run emits."""

import json
from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from b4tui.core.approvals.requests import Answer
from b4tui.protocol import events
from b4tui.protocol.decoder import decode_frame, decode_interrupt
from b4tui.protocol.encoder import encode_event, encode_past_event, frame
from b4tui.protocol.messages import tool_result

text, name, count = st.text(max_size=8), st.text(min_size=1, max_size=8), st.integers(0, 2**50)
maybe = st.none() | name
values = st.recursive(
    st.none() | st.booleans() | count | text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(text | st.just("input"), inner),
    max_leaves=4,
)


def usage(sent, received, provider, model):
    report = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    return events.Usage(sent, received, provider, model, report)


def result(id, tool, content):
    fields = {"content": content, "tool_call_id": id, "name": tool}
    return tool_result(id, tool, {"id": ["ToolMessage"], "kwargs": fields})


def interrupt(id, command, grant):
    request = {"type": "permission-request", "kind": "command", "detail": {"command": command}}
    return decode_interrupt({"interruptId": id, **request, "grant": grant})


def steps(statuses, error):
    rest = st.just(()), st.none() | st.booleans(), st.sampled_from([None, *get_args(Answer)])
    return st.builds(events.ToolStep, name, statuses, count, st.none() | count, error, *rest)


def within_subagent(event, call_id, subagent):
    if isinstance(event, events.SubagentStart):
        subagent = replace(subagent, name=event.name)
    return replace(event, scope=call_id, subagent=subagent)


ANY_AGENT = [
    st.builds(events.ArgumentsDelta, name, name, text, name),
    st.builds(events.ToolCalled, name, name, values, message_id=name),
    st.builds(events.ToolCalled, name, name, values, st.just(True)),
    steps(st.sampled_from(get_args(events.StepStatus)), st.just("")),
    steps(st.just("failed"), name),
    st.builds(result, name, name, text | values.map(json.dumps)),
    st.builds(events.PlanUpdate, st.lists(st.builds(events.Todo, text, text), max_size=2), maybe),
    st.builds(usage, count, count, maybe, maybe),
    st.builds(events.MessageEnd, name),
    st.builds(events.Notice, st.sampled_from(get_args(events.Level)), text, name),
]
# The protocol has no place for the id of the message that the root agent's text is part of.
ROOT_ONLY = [
    st.builds(events.TextDelta, text),
    st.builds(events.ReasoningDelta, text),
    st.builds(interrupt, name, text, maybe),
    st.builds(events.Done, values),
]
SUBAGENT_ONLY = [
    st.builds(events.TextDelta, text, name),
    st.builds(events.ReasoningDelta, text, name),
    st.builds(events.SubagentStart, name, maybe, maybe),
    st.builds(events.SubagentEnd, text, st.none(), maybe, maybe),
    st.builds(events.SubagentEnd, st.just(""), text, maybe, maybe),
]
SUBAGENTS = st.builds(events.Subagent, name, name, st.integers(1, 3))
NESTED = [st.builds(within_subagent, each, name, SUBAGENTS) for each in ANY_AGENT + SUBAGENT_ONLY]


def over_the_wire(event):
    head, data, *blank = frame(*encode_event(event)).decode().split("\n")
    assert blank == ["", ""]
    return decode_frame(head.removeprefix("event: "), json.loads(data.removeprefix("data: ")))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.tuples(*ANY_AGENT, *ROOT_ONLY, *NESTED))
def test_decoding_an_encoded_event_gives_it_back(run):
    assert tuple(map(over_the_wire, run)) == run
    state = {"turn": [encode_past_event(event) for event in run]}
    assert tuple(decode_frame("state", json.loads(json.dumps(state))).run_so_far) == run


@pytest.mark.parametrize("done", [events.Done(error="No."), events.Done(cancelled=True)])
def test_an_ending_travels_as_the_output(done):
    assert replace(over_the_wire(done), output=None) == done
