"""Rules, and the verdict that they give on a command, a path or a tool."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Mode = Literal["interactive", "non-interactive", "bypass"]
Decision = Literal["allow", "deny", "unknown"]

PATH_KEYS = ("readFile", "writeFile", "listDir")
EXACT_KEYS = ("tool", "subagent", "clientTool")
KEYS = ("bash", *PATH_KEYS, "memory", *EXACT_KEYS)
SUGGESTED_WORDS = 2


@dataclass(frozen=True)
class Rule:
    key: str
    pattern: str


@dataclass(frozen=True)
class RuleSet:
    """Patterns by key, as the config and `permissions.json` hold them."""

    allow: Mapping[str, Sequence[str]] = field(default_factory=dict)
    deny: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    rule: Rule | None = None
    """The rule that decided, if one did."""
    suggestions: tuple[str, ...] = ()
    """When unknown: the patterns that "always" saves. With none, it is not offered."""
    reason: str = ""
    """Why "always" is not offered."""


@dataclass(frozen=True)
class Policy:
    mode: Mode
    config: RuleSet
    saved: RuleSet = field(default_factory=RuleSet)

    def check(self, key: str, candidate: str) -> Verdict:
        """Deny beats allow. Saved rules count in interactive mode only."""
        if self.mode == "bypass":
            return Verdict("allow")

        def matches(pattern: str) -> bool:
            return candidate == pattern if key in EXACT_KEYS else candidate.startswith(pattern)

        if rule := self._find("deny", key, matches):
            return Verdict("deny", rule)
        if key == "bash":
            return self._check_each_command(candidate)
        if rule := self._find("allow", key, matches):
            return Verdict("allow", rule)
        return Verdict("unknown", suggestions=(_suggestion(key, candidate),))

    def _check_each_command(self, candidate: str) -> Verdict:
        from b4tui.core.permissions.shell import parse_line  # slow to import

        line = parse_line(candidate)
        spellings = [spelling for command in line.commands for spelling in command.spellings]
        if rule := self._find(
            "deny", "bash", lambda pattern: any(text.startswith(pattern) for text in spellings)
        ):
            return Verdict("deny", rule)
        if line.obstacle:
            return Verdict("unknown", reason=f"No rule can admit a line with {line.obstacle}.")

        rules = [self._find("allow", "bash", command.starts_with) for command in line.commands]
        suggestions = dict.fromkeys(
            " ".join(command.words[:SUGGESTED_WORDS])
            for command, rule in zip(line.commands, rules, strict=True)
            if rule is None
        )
        if suggestions:
            return Verdict("unknown", suggestions=tuple(suggestions))
        return Verdict("allow", rules[0])

    def _find(
        self, effect: Literal["allow", "deny"], key: str, matches: Callable[[str], bool]
    ) -> Rule | None:
        pattern = next(filter(matches, self._patterns(effect, key)), None)
        return None if pattern is None else Rule(key, pattern)

    def _patterns(self, effect: Literal["allow", "deny"], key: str) -> Iterator[str]:
        for rules in (self.config, self.saved) if self.mode == "interactive" else (self.config,):
            yield from (rules.allow if effect == "allow" else rules.deny).get(key, ())


def _suggestion(key: str, candidate: str) -> str:
    if key in PATH_KEYS:
        return posixpath.dirname(candidate).rstrip("/") + "/"
    return candidate
