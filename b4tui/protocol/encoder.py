"""Events as the Agent Protocol's stream frames. The order of the keys is part of the format."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol import events
from b4tui.protocol.events import Done, Event, Notice, ToolStep


def frame(name: str, data: Any) -> bytes:
    return f"event: {name}\ndata: {dump_json(data)}\n\n".encode()


def encode_event(event: Event) -> tuple[str, Any]:
    """The name and the data of the event's frame."""
    if isinstance(event, events.Prose):
        is_answer = isinstance(event, events.TextDelta)
        if event.subagent is None:
            return "chunk" if is_answer else "reasoning", event.text
        name = "token" if is_answer else "reasoning"
        data = {"data": event.text, "messageId": event.message_id}
    else:
        name, data = _fields(event)
    if (by := event.subagent) is None:
        return name, data
    source = {"subagent": by.name, "route_id": by.route_id, "depth": by.depth}
    return f"subagent.{name}", {**data, "call_id": event.scope, **source}


def encode_past_event(event: Event) -> JsonObject:
    """An entry of the turn so far, for a viewer that joins late."""
    name, data = encode_event(event)
    return {"type": name, **(data if name in ("tool_call", "tool_result") else {"data": data})}


def encode_step(step: ToolStep) -> JsonObject:
    data = {"v": 1, "kind": "server", "toolCallId": step.id, "status": step.status}
    return data | _present(
        startedAt=step.started_ms,
        decision=step.decision,
        confined=step.confined,
        sandboxed=step.sandboxed or None,
        settledAt=step.settled_ms,
        error={"message": step.error} if step.status == "failed" else None,
        diagnostics=step.diagnostics.to_json() or None,
    )


def encode_notice(notice: Notice) -> JsonObject:
    return {"level": notice.level, "code": notice.code, "message": notice.message}


def encode_output(done: Done) -> Any:
    """The run's output. The protocol reports an error or a cancel in its place."""
    if done.output is None and (done.error or done.cancelled):
        return {"error": done.error} if done.error else {"cancelled": True}
    return done.output


def _fields(event: Event) -> tuple[str, Any]:  # noqa: C901 - one case for each event
    match event:
        case events.ArgumentsDelta(id, name, text, message_id):
            return "tool_call_args", _present(id=id, name=name, delta=text, messageId=message_id)
        case events.ToolCalled(id, name, arguments):
            source = {"replayed": True} if event.replayed else {"messageId": event.message_id}
            return "tool_call", {"id": id, "name": name, "input": arguments, **source}
        case ToolStep():
            return "step", encode_step(event)
        case events.ToolResult(id, name):
            return "tool_result", {"id": id, "name": name, "output": event.output}
        case events.PlanUpdate(todos, call_id):
            return "plan_update", _present(todos=list(map(asdict, todos)), tool_call_id=call_id)
        case events.Usage(input_tokens, output_tokens, provider, model, report):
            counts = report | {"input_tokens": input_tokens, "output_tokens": output_tokens}
            return "usage", _present(provider=provider, model=model, usage_metadata=counts)
        case events.MessageEnd(message_id):
            return "message_end", {"messageId": message_id}
        case Notice():
            return "notice", encode_notice(event)
        case events.SubagentStart(_, description, parent):
            return "start", _present(description=description, parent_call_id=parent)
        case events.SubagentEnd(error, answer, description, parent):
            ending = {"error": error} if answer is None else {"final_message": answer}
            return "end", _present(description=description, parent_call_id=parent, **ending)
        case events.NodeStart(id, name, step, started_ms, checkpoint_id):
            optional = _present(startedAt=started_ms, checkpointId=checkpoint_id)
            return "node_start", {"id": id, "name": name, "step": step, **optional}
        case events.NodeEnd(id, name, status, update, error, settled_ms, diagnostics):
            ending = _present(status=status, error=error or None, settledAt=settled_ms)
            ending |= _present(diagnostics=diagnostics.to_json() or None)
            return "node_end", {"id": id, "name": name, "update": update, **ending}
        case events.Interrupt():
            return "interrupt", event.envelope
        case Done():
            return "done", _present(output=encode_output(event))
    raise TypeError(f"A run does not emit {type(event).__name__}.")


def _present(**fields: Any) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
