"""How a tool call ends: the message that the model gets, and the events that the client gets."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from b4tui.core.approvals.requests import Answer
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.approvals.gates import Refusal
from b4tui.runtime.json_values import plain, whole_result

Emit = Callable[[str, Any], None]


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass(frozen=True)
class Step:
    """One attempt at a tool call."""

    call: ToolCall
    decision: Answer | None = None
    started_at: int = field(default_factory=_now_ms)
    confined: bool | None = None

    def to_json(self, status: str) -> JsonObject:
        step = {"v": 1, "kind": "server", "toolCallId": self.call["id"], "status": status}
        optional = {"decision": self.decision, "confined": self.confined}
        present = {name: value for name, value in optional.items() if value is not None}
        return {**step, "startedAt": self.started_at, **present}

    def completed(self, content: str) -> ToolMessage:
        return self._message("completed", content)

    def failed(self, reason: str) -> ToolMessage:
        return self._message("failed", _as_error(reason), "error", error={"message": reason})

    def denied(self, refusal: Refusal) -> ToolMessage:
        if not refusal.is_error:
            return self._message("denied", refusal.message)
        return self._message("denied", _as_error(refusal.message), "error")

    def cancelled(self, *, may_have_run: bool) -> ToolMessage:
        effect = "It may have taken effect, so check first." if may_have_run else "It did not run."
        text = f"Error: The run ended before this call had a result. {effect}"
        return self._message("cancelled", text, "error")

    def _message(
        self,
        outcome: str,
        content: str,
        status: Literal["success", "error"] = "success",
        **details: Any,
    ) -> ToolMessage:
        step = {**self.to_json(outcome), "settledAt": _now_ms(), **details}
        return ToolMessage(
            content,
            id=str(uuid.uuid4()),
            tool_call_id=self.call["id"],
            name=self.call["name"],
            status=status,
            additional_kwargs={"b4_step": step},
        )


def result_text(result: Any) -> str:
    match whole_result(result):
        case {"result": str(text), **rest} if not rest:
            return text
        case value:
            return dump_json(value)


def announce_call(emit: Emit, call: ToolCall, **details: Any) -> None:
    emit("tool_call", {"id": call["id"], "name": call["name"], "input": call["args"], **details})


def announce_result(emit: Emit, result: ToolMessage) -> None:
    emit("step", result.additional_kwargs["b4_step"])
    emit("tool_result", {"id": result.tool_call_id, "name": result.name, "output": plain(result)})


def last_batch(messages: Sequence[AnyMessage]) -> tuple[list[ToolMessage], list[ToolCall]]:
    """Of the calls that the history ends with: the results so far, and the calls without one."""
    results: list[ToolMessage] = []
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            settled = {result.tool_call_id for result in results}
            return results[::-1], [call for call in calls if call["id"] not in settled]
        results.append(message)
    return [], []


def _as_error(reason: str) -> str:
    return f"Error: {reason}\n Please fix your mistakes."
