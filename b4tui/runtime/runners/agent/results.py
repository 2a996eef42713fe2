"""How a tool call ends: the message that the model gets, and the events that the client gets."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from b4tui.core.approvals.requests import Answer
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.encoder import encode_step
from b4tui.protocol.events import Emit, StepStatus, ToolCalled, ToolStep
from b4tui.protocol.messages import tool_result
from b4tui.runtime.approvals.gates import Refusal, asked_args
from b4tui.runtime.debugging.printed import Printed
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.json_values import plain, whole_result
from b4tui.runtime.runners.agent.state import PendingCall, ThreadState

EDIT_KEY = "b4_edit"
"""In the `additional_kwargs` of an edited call's result: the arguments `asked`, and that `ran`."""

_MessageStatus = Literal["success", "error"]


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass(frozen=True)
class Step:
    """One attempt at a tool call."""

    call: ToolCall
    decision: Answer | None = None
    started_at: int = field(default_factory=_now_ms)
    confined: bool | None = None
    sandboxed: bool = False
    asked_args: JsonObject | None = None
    """The model's arguments, if the user edited them into those of `call`."""
    printed: Printed = field(default_factory=Printed)
    failure: Diagnostics = field(default_factory=Diagnostics)

    @classmethod
    def of(cls, pending: PendingCall) -> Step:
        decision = pending["answers"][-1]["answer"] if pending["answers"] else None
        return cls(pending["call"], decision, asked_args=asked_args(pending))

    def event(self, status: StepStatus, error: str = "") -> ToolStep:
        settled_at = None if status == "running" else _now_ms()
        diagnostics = Diagnostics()
        if debugger_is_on():
            diagnostics = replace(self.failure, printed=self.printed.text())
        return ToolStep(
            str(self.call["id"]),
            status,
            self.started_at,
            settled_at,
            error,
            confined=self.confined,
            decision=self.decision,
            diagnostics=diagnostics,
            sandboxed=self.sandboxed,
        )

    def completed(self, content: str) -> ToolMessage:
        return self._message("completed", content)

    def failed(self, reason: str) -> ToolMessage:
        return self._message("failed", _as_error(reason), "error", reason)

    def denied(self, refusal: Refusal) -> ToolMessage:
        if not refusal.is_error:
            return self._message("denied", refusal.message)
        return self._message("denied", _as_error(refusal.message), "error")

    def cancelled(self, *, may_have_run: bool) -> ToolMessage:
        effect = "It may have taken effect, so check first." if may_have_run else "It did not run."
        text = f"Error: The run ended before this call had a result. {effect}"
        return self._message("cancelled", text, "error")

    def _message(
        self, outcome: StepStatus, content: str, status: _MessageStatus = "success", error: str = ""
    ) -> ToolMessage:
        extras = {"b4_step": encode_step(self.event(outcome, error))}
        if self.asked_args is not None:
            extras[EDIT_KEY] = {"asked": self.asked_args, "ran": self.call["args"]}
        return ToolMessage(
            content,
            id=str(uuid.uuid4()),
            tool_call_id=self.call["id"],
            name=self.call["name"],
            status=status,
            additional_kwargs=extras,
        )


def step_of(call: ToolCall, state: ThreadState) -> Step:
    """The step of a call that an earlier run left with no result, with any edit of it."""
    known = [
        *(parked["job"] for parked in state.get("prompts", ())),
        *(task["job"] for task in state.get("parked_tasks", ())),
        *state.get("held_jobs", ()),
        *state.get("resumed", ()),
    ]
    same = (p for p in known if p["call"]["id"] == call["id"] and asked_args(p) == call["args"])
    return next(map(Step.of, same), Step(call))


def with_edit_note(message: AnyMessage) -> AnyMessage:
    """The message as a model reads it: an edited call's result begins with its real arguments."""
    if (edit := message.additional_kwargs.get(EDIT_KEY)) is None:
        return message
    note = f"[The user edited this call. Its arguments became: {dump_json(edit['ran'])}]\n"
    content = message.content
    noted = (
        note + content if isinstance(content, str) else [{"type": "text", "text": note}, *content]
    )
    return message.model_copy(update={"content": noted})


def result_text(result: Any) -> str:
    match whole_result(result):
        case {"result": str(text), **rest} if not rest:
            return text
        case value:
            return dump_json(value)


def announce_call(emit: Emit, call: ToolCall, message_id: str = "") -> None:
    """Emit a call of the reply `message_id`. With none, it is a parked call that is replayed."""
    emit(ToolCalled(str(call["id"]), call["name"], call["args"], not message_id, message_id))


def announce_result(emit: Emit, message: ToolMessage) -> None:
    result = tool_result(message.tool_call_id, message.name or "", plain(message))
    assert result.step is not None
    emit(result.step)
    emit(result)


def last_batch(messages: Sequence[AnyMessage]) -> tuple[list[ToolMessage], list[ToolCall]]:
    """The results so far of the last reply's calls, and those of its calls that have none."""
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
