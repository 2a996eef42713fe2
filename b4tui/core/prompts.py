"""A parked request for approval, and the answers to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from b4tui.core.jsontext import JsonObject
from b4tui.core.permissions.rules import PATH_KEYS, Rule

Answer = Literal["once", "always", "deny"]

_RULE_KEYS = {"command": "bash", "tool": "tool", "subagent": "subagent", "memory": "memory"}


@dataclass(frozen=True)
class Prompt:
    """One interrupt. An app's own `interrupt()` has kind `other` and its value as `value`."""

    id: str
    kind: str
    detail: JsonObject
    tool_call_id: str | None = None
    allow_always: bool = True
    grant: str | None = field(default=None, repr=False)

    @classmethod
    def from_envelope(
        cls, envelope: Any, interrupt_id: str | None = None, grant: str | None = None
    ) -> Prompt | None:
        """The prompt in an interrupt's value, or None if it is not one that a human can answer."""
        fields = envelope if isinstance(envelope, dict) else {"value": envelope}
        interrupt_id = interrupt_id or fields.get("interruptId")
        if not isinstance(interrupt_id, str) or fields.get("type") == "client-tool-call":
            return None
        grant = grant or fields.get("grant")
        if fields.get("type") != "permission-request" or not isinstance(fields.get("detail"), dict):
            detail = {key: fields[key] for key in fields if key not in ("interruptId", "grant")}
            return cls(interrupt_id, "other", detail, grant=grant)
        return cls(
            interrupt_id,
            str(fields.get("kind")),
            fields["detail"],
            fields.get("toolCallId") or fields.get("callId"),
            fields.get("allowAlways") is not False,
            grant,
        )

    @property
    def rules(self) -> tuple[Rule, ...]:
        """What "always" saves. With none, it is not offered."""
        operation = self.detail.get("operation")
        is_path = self.kind == "path" and operation in PATH_KEYS
        key = operation if is_path else _RULE_KEYS.get(self.kind)
        if key is None or not self.allow_always:
            return ()
        patterns = self.detail.get("suggestedPatterns")
        if not isinstance(patterns, list):
            patterns = [self.detail.get("suggestedPattern")]
        # An empty pattern would admit everything.
        return tuple(Rule(key, text) for text in patterns if isinstance(text, str) and text.strip())
