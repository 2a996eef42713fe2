"""LangChain's serialized messages, and B4's steps, as events."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from b4tui.core.approvals.requests import Answer
from b4tui.core.models.reply_endings import (
    BadEnding,
    IncompleteReplyError,
    missing_answer,
    stated_ending,
)
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.attachments import split_attachments
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.events import (
    Citation,
    Citations,
    Event,
    Level,
    MessageEnd,
    Notice,
    PlanUpdate,
    ReasoningDelta,
    StepStatus,
    Summary,
    TextDelta,
    Todo,
    ToolCalled,
    ToolResult,
    ToolStep,
    Usage,
    UserMessage,
)

HISTORY_SHORTENED = "history_shortened"

_REFUSAL = re.compile(r"(\[B4_E300[12]\] |Error: )Permission denied")
_ADVICE_TO_MODEL = "\n Please fix your mistakes."


@dataclass(frozen=True)
class _Reply:
    """A stored message of the model's."""

    content: list[Any]
    text: str
    tool_calls: list[Any]
    invalid_tool_calls: list[Any]
    additional_kwargs: JsonObject
    response_metadata: JsonObject

    @classmethod
    def of(cls, fields: JsonObject) -> _Reply:
        extra = as_object(fields.get("additional_kwargs"))
        return cls(
            as_list(fields.get("content")),
            content_text(fields.get("content")),
            as_list(fields.get("tool_calls")),
            as_list(fields.get("invalid_tool_calls")),
            extra,
            # Some of LangChain's JavaScript clients leave the finish reason among the extras.
            extra | as_object(fields.get("response_metadata")),
        )


def as_object(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def history(messages: Sequence[Any]) -> Iterator[Event]:
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        kind, fields = _unwrap(message)
        if kind == "HumanMessage":
            yield UserMessage(content_text(fields.get("content")))
            if note := split_attachments(fields.get("content"))[1]:
                yield Notice("info", "attached", note)
        elif kind in ("AIMessage", "AIMessageChunk"):
            ends_turn = following is None or _unwrap(following)[0] == "HumanMessage"
            yield from _assistant_message(fields, ends_turn=ends_turn)
        elif kind == "ToolMessage":
            yield tool_result(as_text(fields.get("tool_call_id")), "", message)


def last_turn(output: Any) -> list[Event] | None:
    """The events since the user's last message, or None if `output` is not an agent's state."""
    messages = as_list(as_object(output).get("messages"))
    for index in reversed(range(len(messages))):
        if _unwrap(messages[index])[0] == "HumanMessage":
            return list(history(messages[index + 1 :]))
    return None


def summary(values: Any) -> Summary | None:
    match values:
        case {"runningSummary": {"summary": str(text), "coveredCount": int(covered)}}:
            replaced = as_list(values.get("messages"))[:covered]
            return Summary(text, covered, sum(_unwrap(m)[0] == "HumanMessage" for m in replaced))
    return None


def content_text(content: Any) -> str:
    """The words of a message, with a marker in place of each picture or file."""
    if isinstance(content, str):
        return content
    texts = [_part_text(part) for part in as_list(split_attachments(content)[0])]
    if texts and "[Image: " in texts[0]:  # A tool's result has a line for each of its images.
        texts = [text for text in texts if text != "[image]"]
    return "".join(texts)


def tool_result(call_id: str, name: str, output: Any) -> ToolResult:
    """Read any of the three shapes that a result takes: a message, a command or a bare value."""
    if as_object(output).get("lg_name") == "Command":
        output = next(iter(as_list(as_object(output.get("update")).get("messages"))), output)
    kind, fields = _unwrap(output)
    if kind != "ToolMessage":
        return ToolResult(call_id, name, output, "completed", output=output)

    value = result_value(content_text(fields.get("content")))
    step = tool_step(as_object(as_object(fields.get("additional_kwargs")).get("b4_step")))
    status: StepStatus = step.status if step else "completed"
    if fields.get("status") == "error" and status == "completed":
        status = "failed"
    if (step is None or status == "failed") and _REFUSAL.match(as_text(value)):
        status = "denied"
    name = name or as_text(fields.get("name"))
    if name == "task" and as_text(value).startswith("subagent_failed: "):
        status = "failed"
    model_call_id = as_text(fields.get("tool_call_id"))
    return ToolResult(call_id, name, value, status, step, model_call_id, output)


def result_value(result: Any) -> Any:
    """What a tool returned, from the text that the model got."""
    return (
        json_or_text(result.removesuffix(_ADVICE_TO_MODEL)) if isinstance(result, str) else result
    )


def tool_step(step: JsonObject) -> ToolStep | None:
    if step.get("status") not in get_args(StepStatus):
        return None
    return ToolStep(
        as_text(step.get("toolCallId") or step.get("tool_call_id")),
        step["status"],
        _epoch_ms(step.get("startedAt")),
        _epoch_ms(step.get("settledAt")),
        as_text(as_object(step.get("error")).get("message")),
        tuple(_sources(step)),
        step["confined"] if isinstance(step.get("confined"), bool) else None,
        step["decision"] if step.get("decision") in get_args(Answer) else None,
        Diagnostics.from_json(step.get("diagnostics")),
        step.get("sandboxed") is True,
    )


def notice(holder: JsonObject) -> Notice | None:
    level: Level = holder["level"] if holder.get("level") in get_args(Level) else "warning"
    message = as_text(holder.get("message"))
    return Notice(level, as_text(holder.get("code")), message) if message else None


def citations(answer: JsonObject) -> Citations:
    cited = map(as_object, as_list(answer.get("citations")))
    return Citations(_sources(answer), [as_text(entry.get("sourceId")) for entry in cited])


def plan_update(holder: JsonObject) -> PlanUpdate:
    items = map(as_object, as_list(holder.get("todos")))
    todos = [Todo(as_text(item.get("content")), as_text(item.get("status"))) for item in items]
    return PlanUpdate(todos, as_text(holder.get("tool_call_id")) or None)


def usage(holder: JsonObject) -> Usage:
    report = as_object(holder.get("usage_metadata"))
    counts = (report.get("input_tokens"), report.get("output_tokens"))
    sent, received = (count if isinstance(count, int) else 0 for count in counts)
    return Usage(sent, received, holder.get("provider"), holder.get("model"), report)


def _unwrap(message: Any) -> tuple[str, JsonObject]:
    envelope = as_object(message)
    path = as_list(envelope.get("id"))
    return as_text(path[-1]) if path else "", as_object(envelope.get("kwargs"))


def _sources(holder: JsonObject) -> list[Citation]:
    return [
        Citation(*(as_text(source.get(key)) for key in ("id", "title", "href")))
        for source in map(as_object, as_list(holder.get("sources")))
    ]


def _notices(reply: _Reply, *, ends_turn: bool) -> list[Notice]:
    """The runtime's own notices. B4 has none, so there the provider's reason is read."""
    if stored := as_list(reply.additional_kwargs.get("b4_notices")):
        return list(filter(None, (notice(as_object(entry)) for entry in stored)))
    ending = stated_ending(reply) or (
        BadEnding("malformed_call") if reply.invalid_tool_calls else missing_answer(reply)
    )
    if ending is None:
        return []
    error = IncompleteReplyError(ending, [])
    if ends_turn and not reply.tool_calls:
        return [Notice("error", ending.code, str(error))]
    return [Notice("warning", ending.code, f"{error.what} B4 went on with what it had.")]


def _provider_calls(steps: JsonObject) -> Iterator[Event]:
    """The tools that the provider ran itself, of which B4 keeps only the steps."""
    for call_id, step in steps.items():
        if settled := tool_step(as_object(step) | {"toolCallId": call_id}):
            arguments = {"queries": step["queries"]} if step.get("queries") else {}
            yield from (ToolCalled(call_id, as_text(step.get("builtin")), arguments), settled)


def _assistant_message(fields: JsonObject, *, ends_turn: bool) -> Iterator[Event]:
    reply = _Reply.of(fields)
    extra, notices = reply.additional_kwargs, _notices(reply, ends_turn=ends_turn)
    yield from (each for each in notices if each.code == HISTORY_SHORTENED)
    parts = map(as_object, reply.content)
    reasoning = "".join(as_text(p.get("thinking") or p.get("reasoning")) for p in parts)
    if reasoning := reasoning or as_text(extra.get("reasoning_content")):
        yield ReasoningDelta(reasoning)
    yield from _provider_calls(as_object(extra.get("b4_steps")))
    if reply.text:
        yield TextDelta(reply.text)
    if answer := as_object(extra.get("b4_answer")):
        yield citations(answer)
    yield usage(fields)
    yield MessageEnd()
    yield from (each for each in notices if each.code != HISTORY_SHORTENED)
    for call in map(as_object, reply.tool_calls):
        yield ToolCalled(as_text(call.get("id")), as_text(call.get("name")), call.get("args"))
        if call.get("name") == "writeTodos":
            yield plan_update(as_object(call.get("args")))


def _part_text(part: Any) -> str:
    kind = as_object(part).get("type")
    if kind in ("image", "image_url", "audio", "video", "file"):
        return f"[{kind.removesuffix('_url')}]"
    return as_text(part["text"] if kind == "text" and "text" in part else part)


def _epoch_ms(time: Any) -> float | None:
    if isinstance(time, int | float):
        return time
    try:
        return datetime.fromisoformat(as_text(time)).timestamp() * 1000
    except ValueError:
        return None
