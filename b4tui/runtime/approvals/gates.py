"""Deciding whether a tool call runs, is refused, or waits for a person."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from b4tui.core.approvals.requests import Answer
from b4tui.core.memory.agent_tools.remember import refusal
from b4tui.core.permissions.rules import BASH_KEYS, Rule, Verdict
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.runners.agent.state import AnsweredGate, ParkedCall, PendingCall, ThreadState
from b4tui.runtime.tools.tool import Action, preview

_REFUSAL_CODES = {"tool": "B4_E3001", "subagent": "B4_E3002"}


@dataclass(frozen=True)
class Refusal:
    key: str
    candidate: str
    detail: JsonObject | None = None
    cause: str = "by user"

    @property
    def is_error(self) -> bool:
        """Whether the model gets it as an error. B4 gives it the others as ordinary results."""
        return self.key not in (*_REFUSAL_CODES, "memory")

    @property
    def message(self) -> str:
        if self.key == "memory" and self.detail:
            return refusal(self.detail)
        if code := _REFUSAL_CODES.get(self.key):
            return f"[{code}] Permission denied {self.cause}: {self.key} {self.candidate}"
        return well_formed(f"Permission denied {self.cause}: {self.candidate}")


def recorded_refusal(pending: PendingCall) -> Refusal | None:
    """A person's earlier "deny", which stands even if the rules, mode or tool have changed."""
    for gate in pending["answers"]:
        if gate["answer"] == "deny":
            return Refusal(gate["key"], gate["candidate"], gate["detail"])
    return None


def check_gates(pending: PendingCall, action: Action, policy: Judge) -> Refusal | ParkedCall | None:
    """What stops the call, if anything. An answer beats any rule, at the gate that asked only."""
    verdicts = {gate: policy.check(gate.key, gate.pattern) for gate in action.gates}
    answered = {Rule(answer["key"], answer["candidate"]) for answer in pending["answers"]}
    verdicts = {
        gate: verdict
        for gate, verdict in verdicts.items()
        if not any(_settles(answer, gate, verdict, action) for answer in pending["answers"])
    }
    for veto in action.vetoes:
        if veto not in answered and policy.check(veto.key, veto.pattern).decision == "deny":
            return Refusal(veto.key, veto.pattern)
    for gate, verdict in verdicts.items():
        if verdict.decision == "deny":
            return Refusal(gate.key, gate.pattern, action.details.get(gate))
    for gate, verdict in verdicts.items():
        if verdict.decision == "unknown" and policy.mode == "interactive":
            return _park(pending, gate, verdict, action.details.get(gate))
        # With nobody to ask, B4 lets a fact be replaced: the old one is kept as history.
        if verdict.decision == "unknown" and gate.key != "memory":
            return Refusal(gate.key, gate.pattern, cause="(fail-closed)")
    return None


def resumed_calls(state: ThreadState, answers: Mapping[str, Answer]) -> list[PendingCall]:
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


def _settles(answer: AnsweredGate, gate: Rule, verdict: Verdict, action: Action) -> bool:
    """Whether what the person was shown covers what would happen now."""
    if answer["candidate"] != gate.pattern:
        return False
    if gate.key in BASH_KEYS:
        # The config or the engine may have changed during the wait. 0.1.0 confined nothing.
        shown_confined = (answer["detail"] or {}).get("confined", False)
        return answer["key"] in BASH_KEYS and (bool(verdict.confined) or not shown_confined)
    return answer["key"] == gate.key and answer["detail"] == action.details.get(gate)


def _answered_call(parked: ParkedCall, answer: Answer) -> PendingCall:
    answer = getattr(answer, "choice", answer)
    if answer == "always" and not parked["suggestions"]:
        answer = "once"
    pending = parked["job"]
    gate = AnsweredGate(
        key=parked["key"], candidate=parked["candidate"], detail=parked["detail"], answer=answer
    )
    return {**pending, "answers": [*pending["answers"], gate]}


def _park(
    pending: PendingCall, gate: Rule, verdict: Verdict, own_detail: JsonObject | None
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
    envelope: JsonObject = {
        "interruptId": f"perm-{time.time_ns() // 1_000_000}-{secrets.token_hex(3)}",
        "type": "permission-request",
        "kind": kind,
        "callId" if kind == "subagent" else "toolCallId": pending["call"]["id"],
        "detail": detail,
    }
    if not suggestions:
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
