"""A subagent's work, in the shape of B4's `/turns`, as events.

The journal keeps what the console watched in the same shape. It adds what B4 leaves out: steps
of the kinds `text` and `notice`, `usage_metadata`, `diagnostics`, and whether a command was
`confined` or `sandboxed`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from b4tui.core.text.json_text import JsonObject
from b4tui.protocol import messages
from b4tui.protocol.events import (
    Event,
    MessageEnd,
    ReasoningDelta,
    SubagentEnd,
    SubagentStart,
    TextDelta,
    ToolCalled,
    ToolResult,
)
from b4tui.protocol.messages import as_list, as_object, as_text, json_or_text

MAX_DEPTH = 10
"""How deep subagents may nest. B4 stops at three."""


def task_steps(body: JsonObject) -> list[JsonObject]:
    """The root agent's `task` calls in an answer of `/turns`, oldest first."""
    turns = as_list(as_object(body.get("turns")).get("turns"))
    steps = (step for turn in turns for step in _steps(turn))
    return [step for step in steps if step.get("kind") == "subagent" or step.get("name") == "task"]


def has_ended(step: JsonObject) -> bool:
    return step.get("status") in ("done", "failed", "denied", "cancelled")


def subagent_events(step: JsonObject, scope: str, depth: int = 1) -> Iterator[Event]:
    """What happened under the `task` call whose id is `scope`."""
    if step.get("kind") != "subagent" or depth > MAX_DEPTH:
        return
    turn = as_object(step.get("turn"))
    events: list[Event] = [SubagentStart(as_text(step.get("name")))]
    for inner in _steps(turn):
        events += _step_events(inner, depth)
    events += [TextDelta(as_text(turn.get("text"))), messages.usage(step)]
    if has_ended(step):
        events.append(SubagentEnd(as_text(step.get("error"))))
    for event in events:
        event.scope = event.scope or scope
        yield event


def _steps(turn: Any) -> Iterator[JsonObject]:
    return map(as_object, as_list(as_object(turn).get("steps")))


def _step_events(step: JsonObject, depth: int) -> Iterator[Event]:
    match step.get("kind"):
        case "text":
            yield from (TextDelta(as_text(step.get("text"))), MessageEnd())
        case "reasoning":
            yield from (ReasoningDelta(as_text(step.get("text"))), MessageEnd())
        case "notice":
            yield from filter(None, [messages.notice(step)])
        case "plan":
            yield messages.plan_update(step)
        case "tool" | "subagent":
            yield from _call_events(step, depth)


def _call_events(step: JsonObject, depth: int) -> Iterator[Event]:
    call_id, name = as_text(step.get("id")), as_text(step.get("name"))
    arguments = json_or_text(as_text(step.get("args")) or "{}")
    if step["kind"] == "subagent":
        name, arguments = "task", arguments or {"subagent": name}
    yield ToolCalled(call_id, name, arguments)
    yield from subagent_events(step, call_id, depth + 1)
    status = "completed" if step.get("status") == "done" else step.get("status")
    if has_ended(step) and (settled := messages.tool_step(step | {"status": status})):
        settled.id = call_id
        yield settled
        if "result" in step:
            yield ToolResult(call_id, name, messages.result_value(step["result"]), settled.status)
