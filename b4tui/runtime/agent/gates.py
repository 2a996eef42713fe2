"""Deciding whether a tool call runs, is refused, or waits for a person."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from b4tui.core.jsontext import JsonObject, dump_json
from b4tui.core.permissions.rules import Rule, Verdict
from b4tui.core.prompts import Answer
from b4tui.runtime.agent.state import Job, Prompt, ThreadState
from b4tui.runtime.permissions import Judge
from b4tui.runtime.tools.tool import Action, preview
from b4tui.runtime.values import well_formed

_REFUSAL_CODES = {"tool": "B4_E3001", "subagent": "B4_E3002"}


@dataclass(frozen=True)
class Refusal:
    key: str
    candidate: str
    cause: str = "by user"

    @property
    def code(self) -> str | None:
        return _REFUSAL_CODES.get(self.key)

    @property
    def message(self) -> str:
        if self.code:
            return f"[{self.code}] Permission denied {self.cause}: {self.key} {self.candidate}"
        return well_formed(f"Permission denied {self.cause}: {self.candidate}")


def recorded_refusal(job: Job) -> Refusal | None:
    """A person's "deny" stands even if the rules, the mode or the tool have changed since."""
    for gate in job["answers"]:
        if gate["answer"] == "deny":
            return Refusal(gate["key"], gate["candidate"])
    return None


def check_gates(job: Job, action: Action, policy: Judge) -> Refusal | Prompt | None:
    """None means run. An answer counts only for the gate that asked, and beats any rule there."""
    answered = {Rule(gate["key"], gate["candidate"]) for gate in job["answers"]}
    verdicts = {
        gate: policy.check(gate.key, gate.pattern) for gate in action.gates if gate not in answered
    }
    for veto in action.vetoes:
        if veto not in answered and policy.check(veto.key, veto.pattern).decision == "deny":
            return Refusal(veto.key, veto.pattern)
    for gate, verdict in verdicts.items():
        if verdict.decision == "deny":
            return Refusal(gate.key, gate.pattern)
    for gate, verdict in verdicts.items():
        if verdict.decision == "unknown":
            if policy.mode != "interactive":
                return Refusal(gate.key, gate.pattern, "(fail-closed)")
            return _prompt(job, gate, verdict, action.details.get(gate))
    return None


def resumed_jobs(state: ThreadState, answers: Mapping[str, Answer]) -> list[Job]:
    """The parked calls with their answers, and under each `task` call its subagent's."""
    jobs = [
        _answered_job(p, answers[p["envelope"]["interruptId"]]) for p in state.get("prompts", ())
    ]
    for task in state.get("parked_tasks", ()):
        child = task["child"]
        opening = child | {
            "prompts": [],
            "parked_tasks": [],
            "resumed": resumed_jobs(child, answers),
        }
        jobs.append({**task["job"], "child": opening})
    return jobs


def _answered_job(prompt: Prompt, answer: Answer) -> Job:
    if answer == "always" and not prompt["suggestions"]:
        answer = "once"
    job = prompt["job"]
    return {
        **job,
        "answers": [
            *job["answers"],
            {"key": prompt["key"], "candidate": prompt["candidate"], "answer": answer},
        ],
    }


def _prompt(job: Job, gate: Rule, verdict: Verdict, own_detail: JsonObject | None) -> Prompt:
    suggestions = list(verdict.suggestions)
    detail: JsonObject
    if own_detail is not None:
        kind, detail = gate.key, dict(own_detail)
    elif gate.key == "bash":
        kind, detail = "command", {"command": gate.pattern, "suggestedPatterns": suggestions}
    elif gate.key == "tool":
        shown = preview(dump_json(job["call"]["args"]))
        kind, detail = "tool", {"toolName": gate.pattern, "argsPreview": shown}
    else:
        kind, detail = "path", {"operation": gate.key, "path": gate.pattern}
    detail["suggestedPattern"] = suggestions[0] if suggestions else ""
    envelope: JsonObject = {
        "interruptId": f"perm-{time.time_ns() // 1_000_000}-{secrets.token_hex(3)}",
        "type": "permission-request",
        "kind": kind,
        "callId" if kind == "subagent" else "toolCallId": job["call"]["id"],
        "detail": detail,
    }
    if not suggestions:
        envelope["allowAlways"] = False
        detail["reason"] = verdict.reason
    return Prompt(
        job=job, key=gate.key, candidate=gate.pattern, suggestions=suggestions, envelope=envelope
    )
