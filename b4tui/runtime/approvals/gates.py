"""Deciding whether a tool call runs, is refused, or waits for a person."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.messages import ToolCall

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.memory.agent_tools.remember import refusal
from b4tui.core.permissions.rules import BASH_KEYS, Rule, Verdict
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.auth.caller import current_caller
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.runners.agent.state import AnsweredGate, ParkedCall, PendingCall, ThreadState
from b4tui.runtime.tools.tool import Action, preview

QUESTION = "question"
"""The kind, and the key, of a request that comes from `interrupt()` and not from a gate."""

_REFUSAL_CODES = {"tool": "B4_E3001", "subagent": "B4_E3002"}
_DECLINED = "The user declined to answer the tool's question, so the tool stopped there."
# The parts of a request's detail that only repeat an argument.
_EDITABLE_DETAILS = {"inputPreview": None, "newContent": None}


@dataclass(frozen=True)
class Refusal:
    key: str
    candidate: str
    detail: JsonObject | None = None
    cause: str = "by user"
    reason: str = ""
    """The user's own words."""
    text: str = ""
    """The whole statement, where the app gives it."""

    @property
    def is_error(self) -> bool:
        """Whether the model gets it as an error. B4 gives it the others as ordinary results."""
        return self.key not in (*_REFUSAL_CODES, "memory", QUESTION)

    @property
    def message(self) -> str:
        reason = self.reason and well_formed(f"\nThe user's reason: {self.reason}")
        return self._statement + reason

    @property
    def _statement(self) -> str:
        if self.text:
            return self.text
        if self.key == QUESTION:
            return _DECLINED
        if self.key == "memory" and self.detail:
            return refusal(self.detail)
        if code := _REFUSAL_CODES.get(self.key):
            return f"[{code}] Permission denied {self.cause}: {self.key} {self.candidate}"
        return well_formed(f"Permission denied {self.cause}: {self.candidate}")


def recorded_refusal(pending: PendingCall) -> Refusal | None:
    """A person's earlier "deny", which stands even if the rules, mode or tool have changed."""
    for gate in pending["answers"]:
        if gate["answer"] == "deny":
            reason = gate.get("reason", "")
            return Refusal(gate["key"], gate["candidate"], gate["detail"], reason=reason)
    return None


def check_gates(
    pending: PendingCall, action: Action, policy: Judge, schema: JsonObject | None = None
) -> Refusal | ParkedCall | None:
    """What stops the call, if anything. An answer beats any rule, at the gate that asked only.

    With the `schema` of the tool's arguments, a request offers to take edited ones.
    """
    verdicts = {gate: policy.check(gate.key, gate.pattern) for gate in action.gates}
    args, answers = pending["call"]["args"], pending["answers"]
    is_edited = asked_args(pending) is not None
    answered = {Rule(answer["key"], answer["candidate"]) for answer in answers if not is_edited}
    verdicts = {
        gate: verdict
        for gate, verdict in verdicts.items()
        if (is_edited and verdict.decision == "deny")
        or not any(_settles(answer, gate, verdict, action, args) for answer in answers)
    }
    for veto in action.vetoes:
        if veto not in answered and policy.check(veto.key, veto.pattern).decision == "deny":
            return Refusal(veto.key, veto.pattern)
    for gate, verdict in verdicts.items():
        if verdict.decision == "deny":
            return Refusal(gate.key, gate.pattern, action.details.get(gate))
    for gate, verdict in verdicts.items():
        if verdict.decision == "unknown" and policy.mode == "interactive":
            return _park(pending, gate, verdict, action.details.get(gate), schema)
        # With nobody to ask, B4 lets a fact be replaced: the old one is kept as history.
        if verdict.decision == "unknown" and gate.key != "memory":
            return Refusal(gate.key, gate.pattern, cause="(fail-closed)")
    return None


def asked_args(pending: PendingCall) -> JsonObject | None:
    """The arguments that the model gave, if the user has edited them."""
    return next((a["asked_args"] for a in pending["answers"] if "asked_args" in a), None)


def new_envelope(kind: str, call: ToolCall, detail: JsonObject) -> JsonObject:
    return {
        "interruptId": f"perm-{time.time_ns() // 1_000_000}-{secrets.token_hex(3)}",
        "type": "permission-request",
        "kind": kind,
        "callId" if kind == "subagent" else "toolCallId": call["id"],
        "detail": detail,
    }


def resumed_calls(state: ThreadState, answers: Mapping[str, FullAnswer]) -> list[PendingCall]:
    """The parked calls with their answers, and under each `task` call its subagent's."""
    calls = [
        _answered_call(p, answers[p["envelope"]["interruptId"]]) for p in state.get("prompts", ())
    ]
    calls += state.get("held_jobs", ())
    for task in state.get("parked_tasks", ()):
        child = task["child"]
        opening = child | {
            "prompts": [],
            "parked_tasks": [],
            "held_jobs": [],
            "resumed": resumed_calls(child, answers),
        }
        calls.append({**task["job"], "child": opening})
    return calls


def _settles(
    answer: AnsweredGate, gate: Rule, verdict: Verdict, action: Action, args: JsonObject
) -> bool:
    """Whether what the person was shown, or wrote in an edit, covers what would happen now."""
    is_edit = "asked_args" in answer
    # A path that was typed relative or through a link is not the one that the person has seen.
    typed = args.get("command" if gate.key in BASH_KEYS else "path")
    was_typed = is_edit and gate.pattern == typed and not verdict.protected
    if answer["candidate"] != gate.pattern and not was_typed:
        return False
    if gate.key in BASH_KEYS:
        # The config or the engine may have changed during the wait. 0.1.0 confined nothing.
        shown_confined = (answer["detail"] or {}).get("confined", False)
        return answer["key"] in BASH_KEYS and (bool(verdict.confined) or not shown_confined)
    ignored = _EDITABLE_DETAILS if is_edit else {}
    shown, now = (
        (detail or {}) | ignored for detail in (answer["detail"], action.details.get(gate))
    )
    return answer["key"] == gate.key and shown == now


def _answered_call(parked: ParkedCall, answer: FullAnswer) -> PendingCall:
    pending, call = parked["job"], parked["job"]["call"]
    choice = "once" if answer.choice == "always" and not parked["suggestions"] else answer.choice
    gate = AnsweredGate(
        key=parked["key"], candidate=parked["candidate"], detail=parked["detail"], answer=choice
    )
    if answer.reason:
        gate["reason"] = answer.reason
    if parked["key"] == QUESTION and choice != "deny":
        gate["value"] = answer.value
    if answer.args is None or dump_json(answer.args) == dump_json(call["args"]):
        return {**pending, "answers": [*pending["answers"], gate]}
    asked = asked_args(pending)
    gate["asked_args"] = call["args"] if asked is None else asked
    # The earlier answers were about other arguments.
    return {**pending, "call": {**call, "args": answer.args}, "answers": [gate]}


def _park(
    pending: PendingCall,
    gate: Rule,
    verdict: Verdict,
    own_detail: JsonObject | None,
    schema: JsonObject | None,
) -> ParkedCall:
    suggestions = [verdict.suggestion.pattern] if verdict.suggestion else []
    detail: JsonObject
    if own_detail is not None:
        kind, detail = gate.key, dict(own_detail)
        suggestions = [detail["suggestedPattern"]] if kind == "memory" else suggestions
    elif gate.key in BASH_KEYS:
        own_detail = {"confined": bool(verdict.confined)}
        kind, detail = "command", {"command": gate.pattern, **own_detail}
        detail["suggestedPatterns"] = suggestions
    elif gate.key == "tool":
        shown = preview(dump_json(pending["call"]["args"]))
        kind, detail = "tool", {"toolName": gate.pattern, "argsPreview": shown}
    else:
        kind, detail = "path", {"operation": gate.key, "path": gate.pattern}
        detail |= {"protected": verdict.protected} if verdict.protected else {}
    detail["suggestedPattern"] = suggestions[0] if suggestions else ""
    envelope = new_envelope(kind, pending["call"], detail) | {"accepts": ["reason"]}
    if schema is not None:
        envelope["args"] = pending["call"]["args"]
        if debugger_is_on():
            envelope |= {"accepts": ["reason", "args"], "argsSchema": schema}
    if not suggestions or not current_caller().may_save_rules:
        envelope["allowAlways"] = False
    if not suggestions or verdict.protected or verdict.confined is False:
        detail["reason"] = verdict.reason
    return ParkedCall(
        job=pending,
        key=(verdict.suggestion or gate).key,
        candidate=gate.pattern,
        detail=own_detail,
        suggestions=suggestions,
        envelope=envelope,
    )
