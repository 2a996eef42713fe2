"""A parked request for approval, and the answers to it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from b4tui.core.clock import iso
from b4tui.core.permissions.rules import PATH_KEYS, Rule
from b4tui.core.text.json_text import JsonObject, dump_json

Answer = Literal["once", "always", "deny"]

_SUMMARY_FIELDS = (
    *("command", "operation", "path", "toolName", "argsPreview"),
    *("subagentName", "inputPreview", "newContent"),
)


@dataclass(frozen=True)
class ApprovalRequest:
    """One interrupt. An app's own `interrupt()` has kind `question`, or on B4 kind `other`."""

    id: str
    kind: str
    detail: JsonObject
    tool_call_id: str | None = None
    allow_always: bool = True
    grant: str | None = field(default=None, repr=False)
    task_call_id: str | None = field(default=None, compare=False)
    """The `task` call whose subagent asks. Only a live event has it."""
    answerable: bool = True
    """Whether B4 takes an answer, which it does only if `interrupt()` was given an object."""
    accepts: tuple[str, ...] = ()
    """What an answer may carry: "reason", "args" or "value". B4 takes none of them."""
    choices: tuple[str, ...] = ("once", "deny")
    """Which of the two may be given without an edit. A graph's middleware can forbid either."""
    args: JsonObject | None = None
    args_schema: JsonObject | None = None
    value_schema: JsonObject | None = None

    @classmethod
    def from_envelope(
        cls, envelope: Any, interrupt_id: str | None = None, grant: str | None = None
    ) -> ApprovalRequest | None:
        """The request in an interrupt's value, or None if it is not one that a human can answer."""
        fields = envelope if isinstance(envelope, dict) else {"value": envelope}
        interrupt_id = interrupt_id or fields.get("interruptId")
        if not isinstance(interrupt_id, str) or fields.get("type") == "client-tool-call":
            return None
        grant = grant or fields.get("grant")
        if fields.get("type") != "permission-request" or not isinstance(fields.get("detail"), dict):
            detail = {key: fields[key] for key in fields if key not in ("interruptId", "grant")}
            return cls(
                interrupt_id, "other", detail, grant=grant, answerable=isinstance(envelope, dict)
            )
        return cls(
            interrupt_id,
            str(fields.get("kind")),
            fields["detail"],
            fields.get("callId" if fields.get("kind") == "subagent" else "toolCallId"),
            fields.get("allowAlways") is not False,
            grant,
            None if fields.get("kind") == "subagent" else fields.get("callId"),
            accepts=_names(fields.get("accepts"), ()),
            choices=_names(fields.get("choices"), cls.choices),
            args=_object(fields.get("args")),
            args_schema=_object(fields.get("argsSchema")),
            value_schema=_object(fields.get("valueSchema")),
        )

    @property
    def takes_value(self) -> bool:
        return "value" in self.accepts

    @property
    def takes_edit(self) -> bool:
        return "args" in self.accepts and self.args is not None

    @property
    def takes_reason(self) -> bool:
        """Whether a reason reaches the model: with the denial, or on B4 as the next message."""
        return "deny" in self.choices and ("reason" in self.accepts or self.gate is not None)

    @property
    def gate(self) -> Rule | None:
        """The key that rules for this call have, and the text that they are matched against."""
        match self.kind, self.detail:
            case "command", {"command": str(command)}:
                # With `shell.confine` off nothing is confined, and `bash` rules still decide.
                on_host = self.confined is False and not self.allow_always
                return Rule("hostBash" if on_host else "bash", command)
            case "path", {"operation": str(key), "path": str(path)} if key in PATH_KEYS:
                return Rule(key, path)
            case "tool", {"toolName": str(name)}:
                return Rule("tool", name)
            case "subagent", {"suggestedPattern": str(pair)}:
                return Rule("subagent", pair)
            case "memory", {"namespace": str(namespace)}:
                return Rule("memory", f"{namespace}|")
        return None

    @property
    def confined(self) -> bool | None:
        """Whether a command would run confined. None if the runtime does not say, like B4."""
        confined = self.detail.get("confined")
        return confined if self.kind == "command" and isinstance(confined, bool) else None

    @property
    def reason(self) -> str:
        """Why a command is not confined, or why the rules that seem to cover the call do not."""
        return str(self.detail.get("reason") or "")

    @property
    def protected(self) -> str:
        """What the path is, such as "the env file", if it is a protected one."""
        return str(self.detail.get("protected") or "") if self.kind == "path" else ""

    @property
    def summary(self) -> str:
        """What is asked, for a list or a log."""
        match self.kind, self.detail:
            case "question", {"value": value}:
                return value if isinstance(value, str) else dump_json(value)
            case "breakpoint", detail:
                stops = ((side, _names(detail.get(side), ())) for side in ("after", "before"))
                return "paused " + " and ".join(f"{s} {', '.join(at)}" for s, at in stops if at)
        shown = (self.detail.get(name) for name in _SUMMARY_FIELDS)
        return " ".join(text for text in shown if isinstance(text, str)) or dump_json(self.detail)

    @property
    def raised_at(self) -> str | None:
        """When it was asked, if its id begins with the time, as B4's do."""
        match = re.match(r"perm-(\d{13})-", self.id)
        return match and iso(datetime.fromtimestamp(int(match[1]) / 1000, UTC))

    @property
    def rules(self) -> tuple[Rule, ...]:
        """What the runtime saves for "always". With none, it is not offered."""
        if self.gate is None or not self.allow_always:
            return ()
        key = self.gate.key if self.confined is None else "exactBash"
        patterns = self.detail.get("suggestedPatterns")
        if not isinstance(patterns, list):
            patterns = [self.detail.get("suggestedPattern")]
        # An empty pattern would admit everything.
        return tuple(Rule(key, text) for text in patterns if isinstance(text, str) and text.strip())


def _names(given: Any, default: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str, given)) if isinstance(given, list) else default


def _object(given: Any) -> JsonObject | None:
    return given if isinstance(given, dict) else None
