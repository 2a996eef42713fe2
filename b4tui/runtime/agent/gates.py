"""Deciding whether a tool call runs, is refused, or waits for a person."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from b4tui.core.jsontext import JsonObject, dump_json
from b4tui.core.permissions.rules import Rule, Verdict
from b4tui.runtime.agent.state import Answer, Job, Prompt
from b4tui.runtime.permissions import Judge
from b4tui.runtime.values import well_formed

PREVIEW_CHARS = 500


@dataclass(frozen=True)
class Refusal:
    key: str
    candidate: str
    cause: str = "by user"

    @property
    def message(self) -> str:
        if self.key == "tool":
            return f"[B4_E3001] Permission denied {self.cause}: tool {self.candidate}"
        return well_formed(f"Permission denied {self.cause}: {self.candidate}")


def recorded_refusal(job: Job) -> Refusal | None:
    """A person's "deny" stands even if the rules, the mode or the tool have changed since."""
    for gate in job["answers"]:
        if gate["answer"] == "deny":
            return Refusal(gate["key"], gate["candidate"])
    return None


def check_gates(job: Job, gates: Sequence[Rule], policy: Judge) -> Refusal | Prompt | None:
    """None means run. An answer counts only for the gate that asked, and beats any rule there."""
    answered = {Rule(gate["key"], gate["candidate"]) for gate in job["answers"]}
    verdicts = {
        gate: policy.check(gate.key, gate.pattern) for gate in gates if gate not in answered
    }
    # A deny rule also stops a tool that needs no approval.
    whole_tool = Rule("tool", job["call"]["name"])
    if whole_tool not in answered and policy.check("tool", whole_tool.pattern).decision == "deny":
        return Refusal("tool", whole_tool.pattern)
    for gate, verdict in verdicts.items():
        if verdict.decision == "deny":
            return Refusal(gate.key, gate.pattern)
    for gate, verdict in verdicts.items():
        if verdict.decision == "unknown":
            if policy.mode != "interactive":
                return Refusal(gate.key, gate.pattern, "(fail-closed)")
            return _prompt(job, gate, verdict)
    return None


def answered_job(prompt: Prompt, answer: Answer) -> Job:
    if answer == "always" and not prompt["suggestions"]:
        answer = "once"
    job = prompt["job"]
    return {
        "call": job["call"],
        "answers": [
            *job["answers"],
            {"key": prompt["key"], "candidate": prompt["candidate"], "answer": answer},
        ],
    }


def _prompt(job: Job, gate: Rule, verdict: Verdict) -> Prompt:
    suggestions = list(verdict.suggestions)
    detail: JsonObject
    if gate.key == "bash":
        kind, detail = "command", {"command": gate.pattern, "suggestedPatterns": suggestions}
    elif gate.key == "tool":
        preview = dump_json(job["call"]["args"])
        if len(preview) > PREVIEW_CHARS:
            preview = f"{preview[:PREVIEW_CHARS]}…"
        kind, detail = "tool", {"toolName": gate.pattern, "argsPreview": preview}
    else:
        kind, detail = "path", {"operation": gate.key, "path": gate.pattern}
    detail["suggestedPattern"] = suggestions[0] if suggestions else ""
    envelope: JsonObject = {
        "interruptId": f"perm-{time.time_ns() // 1_000_000}-{secrets.token_hex(3)}",
        "type": "permission-request",
        "kind": kind,
        "toolCallId": job["call"]["id"],
        "detail": detail,
    }
    if not suggestions:
        envelope["allowAlways"] = False
        detail["reason"] = verdict.reason
    return Prompt(
        job=job, key=gate.key, candidate=gate.pattern, suggestions=suggestions, envelope=envelope
    )
