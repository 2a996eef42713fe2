"""Stream frames and thread state as events. What is not understood is ignored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, get_args

from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol import messages
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.events import (
    ArgumentsDelta,
    Done,
    Event,
    Interrupt,
    MessageEnd,
    NodeEnd,
    NodeStart,
    NodeStatus,
    Notice,
    ReasoningDelta,
    Snapshot,
    Subagent,
    SubagentEnd,
    SubagentStart,
    TextDelta,
    ToolCalled,
    UserMessage,
)
from b4tui.protocol.messages import as_list, as_object, as_text

UNNAMED = "unnamed"
"""The id of an app's own interrupt in a live event, which does not carry the real one."""


def decode_frame(name: str, data: Any) -> Event | None:
    if name == "chunk":
        return TextDelta(as_text(data))
    if name.startswith("subagent."):
        return _subagent_event(name.removeprefix("subagent."), as_object(data))
    match name:
        case "reasoning":
            return ReasoningDelta(as_text(data))
        case "interrupt":
            return decode_interrupt(data)
        case "done":
            return decode_done(as_object(data).get("output"))
        case "state":
            return _reattached(as_object(data))
    return _agent_event(name, as_object(data))


def decode_interrupt(envelope: Any) -> Interrupt | None:
    read = ApprovalRequest.from_envelope
    request = read(envelope) or read(envelope, UNNAMED)
    return Interrupt(request, envelope) if request else None


def decode_state(state: JsonObject) -> Snapshot:
    turn = as_object(as_object(state.get("metadata")).get("b4:turn"))
    endings = {
        "done": Done(),
        "stopped": Done(cancelled=True),
        "failed": Done(error=_error_text(turn.get("error")) or "The run failed."),
    }
    history, ending = _history(state), endings.get(as_text(turn.get("status")))
    if history and isinstance(last := history[-1], Done):
        history, ending = history[:-1], last
    return Snapshot(
        history,
        parked="__interrupt__" in as_list(state.get("next")),
        ending=ending,
        context=as_object(state.get("context")),
        configurable=as_object(state.get("configurable")),
    )


def decode_pending(interrupts: Any) -> list[ApprovalRequest]:
    requests = (
        ApprovalRequest.from_envelope(
            entry.get("value"), entry.get("interruptId"), entry.get("grant")
        )
        for entry in map(as_object, as_list(interrupts))
    )
    return list(filter(None, requests))


def _agent_event(name: str, data: JsonObject) -> Event | None:
    """The events that a subagent sends in the same shape as the root."""
    call_id, tool = as_text(data.get("id")), as_text(data.get("name") or data.get("tool"))
    message_id = as_text(data.get("messageId"))
    match name:
        case "tool_call_args":
            return ArgumentsDelta(call_id, tool, as_text(data.get("delta")), message_id)
        case "tool_call":
            replayed = data.get("replayed") is True
            return ToolCalled(call_id, tool, _arguments(data), replayed, message_id)
        case "step":
            return messages.tool_step(data)
        case "tool_result":
            return messages.tool_result(call_id, tool, data.get("output"))
        case "node_start" | "node_end":
            return _node_event(name, data)
    return _annotation(name, data)


def _node_event(name: str, data: JsonObject) -> NodeStart | NodeEnd:
    id, node = as_text(data.get("id")), as_text(data.get("name"))
    if name == "node_start":
        step, checkpoint_id = int(_number(data.get("step")) or 0), as_text(data.get("checkpointId"))
        return NodeStart(id, node, step, _number(data.get("startedAt")), checkpoint_id or None)
    status: NodeStatus = data["status"] if data.get("status") in get_args(NodeStatus) else "failed"
    update, error = as_object(data.get("update")), as_text(data.get("error"))
    diagnostics = Diagnostics.from_json(data.get("diagnostics"))
    return NodeEnd(id, node, status, update, error, _number(data.get("settledAt")), diagnostics)


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) else None


def _annotation(name: str, data: JsonObject) -> Event | None:
    match name:
        case "plan_update":
            return messages.plan_update(data)
        case "usage":
            return messages.usage(data)
        case "message_end":
            return MessageEnd(as_text(data.get("messageId")))
        case "notice":
            return messages.notice(data)
        case "message_annotations":
            return messages.citations(as_object(data.get("answer")))
        case "content_parts_dropped":
            return _dropped_parts(data)
    return None


def _dropped_parts(report: JsonObject) -> Notice:
    parts = ", ".join(
        f"{as_text(part.get('type'))} ({as_text(part.get('reason')).replace('_', ' ')})"
        for part in map(as_object, as_list(report.get("parts")))
    )
    origin = "a tool's result" if report.get("toolCallId") else "the message"
    model = as_text(report.get("model")) or "The model"
    message = f"{model} was not given these parts of {origin}: {parts or 'unknown'}."
    return Notice("warning", "content_parts_dropped", message)


def _subagent_event(name: str, data: JsonObject) -> Event | None:
    subagent, message_id = as_text(data.get("subagent")), as_text(data.get("messageId"))
    about = data.get("description"), data.get("parent_call_id")
    event: Event | None
    match name:
        case "start":
            event = SubagentStart(subagent, *about)
        case "token" | "message":
            event = TextDelta(as_text(data.get("data") or data.get("chunk")), message_id)
        case "reasoning":
            event = ReasoningDelta(as_text(data.get("data")), message_id)
        case "end":
            event = SubagentEnd(_error_text(data.get("error")), data.get("final_message"), *about)
        case _:
            event = _agent_event(name, data)
    if event is not None:
        event.scope = as_text(data.get("call_id"))
        event.subagent = Subagent(subagent, as_text(data.get("route_id")), data.get("depth", 1))
    return event


def _arguments(call: JsonObject) -> Any:
    """A call's arguments. Runtimes that name no message wrap them as `{"input": "<JSON>"}`."""
    arguments = call.get("input")
    if as_object(arguments).keys() == {"input"} and not call.keys() & {"messageId", "replayed"}:
        unwrapped = messages.json_or_text(as_text(call["input"]["input"]))
        if isinstance(unwrapped, dict):
            return unwrapped
    return arguments


def decode_done(output: Any) -> Done:
    fields = as_object(output)
    if fields == {"cancelled": True}:
        return Done(output, cancelled=True)
    if fields.keys() == {"error"} and fields["error"]:
        return Done(output, error=_error_text(fields["error"]))
    return Done(output, last_turn=messages.last_turn(output), summary=messages.summary(output))


def _error_text(error: Any) -> str:
    if not error:
        return ""
    return as_text(error) or as_text(as_object(error).get("message")) or dump_json(error)


def _history(state: JsonObject) -> list[Event]:
    """The thread's past: its transcript if it has one, as a graph's does, or else its messages."""
    if "transcript" in state:
        return list(_past_events(state["transcript"]))
    values = state.get("values")
    history = messages.history(as_list(as_object(values).get("messages")))
    return [*history, *filter(None, [messages.summary(values)])]


def _reattached(state: JsonObject) -> Snapshot:
    given = None if state.get("resume") else state.get("input")
    return Snapshot(
        _history(state),
        [*([] if given is None else _user_messages(given)), *_past_events(state.get("turn"))],
        live=state.get("live") is True,
        truncated=state.get("turn_truncated") is True,
        context=as_object(state.get("context")),
        configurable=as_object(state.get("configurable")),
    )


def _user_messages(run_input: Any) -> Iterator[UserMessage]:
    sent = map(as_object, as_list(as_object(run_input).get("messages")))
    texts = [messages.content_text(m.get("content")) for m in sent if m.get("role") == "user"]
    return map(UserMessage, texts or [dump_json(run_input)])


def _past_events(entries: Any) -> Iterator[Event]:
    for entry in map(as_object, as_list(entries)):
        # Tool calls and results are flat here; every other entry has its payload under `data`.
        name, data = as_text(entry.get("type")), entry.get("data", entry)
        if name == "input":
            yield from _user_messages(data)
        elif event := decode_frame(name, data):
            yield event
