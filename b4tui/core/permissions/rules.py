"""Rules, and the verdict that they give on a command, a path or a tool."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from b4tui.core.permissions.patterns import Patterns

Mode = Literal["interactive", "non-interactive", "bypass"]
Effect = Literal["allow", "deny"]
Decision = Effect | Literal["unknown"]
Source = Literal["config", "saved"]
Dialect = Literal["prefix", "words"]
"""How bash rules match: B4's raw prefix of the line, or whole words of each command in it."""

EFFECTS: tuple[Effect, ...] = ("allow", "deny")
PATH_KEYS = ("readFile", "writeFile", "listDir")
EXACT_KEYS = ("tool", "subagent", "clientTool")
KEYS = ("bash", *PATH_KEYS, "memory", *EXACT_KEYS)
SUGGESTED_WORDS = 2

Search = Callable[[Patterns], Iterable[str]]


@dataclass(frozen=True)
class Rule:
    key: str
    pattern: str


@dataclass(frozen=True, slots=True)
class Entry:
    """A rule, with what it does and where it is kept."""

    effect: Effect
    key: str
    pattern: str
    source: Source = "saved"

    @property
    def rule(self) -> Rule:
        return Rule(self.key, self.pattern)

    def __str__(self) -> str:
        return f'{self.effect} {self.key} "{self.pattern}"'


@dataclass(frozen=True)
class RuleSet:
    """Patterns by key, as the config and `permissions.json` hold them."""

    allow: Mapping[str, Sequence[str]] = field(default_factory=dict)
    deny: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def entries(self, source: Source) -> Iterator[Entry]:
        for effect in EFFECTS:
            for key, patterns in getattr(self, effect).items():
                yield from (Entry(effect, key, pattern, source) for pattern in patterns)

    def patterns(self, effect: Effect, key: str) -> Patterns:
        if (effect, key) not in self._indexes:
            self._indexes[effect, key] = Patterns(getattr(self, effect).get(key, ()))
        return self._indexes[effect, key]

    @cached_property
    def _indexes(self) -> dict[tuple[Effect, str], Patterns]:
        return {}


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    deciding: tuple[Entry, ...] = ()
    """The rules that decided. A line of several commands may need one for each."""
    suggestions: tuple[str, ...] = ()
    """When unknown: the patterns that "always" saves. With none, it is not offered."""
    reason: str = ""
    """Why it is so, where the rules do not show that."""


@dataclass(frozen=True)
class Policy:
    mode: Mode
    config: RuleSet
    saved: RuleSet = field(default_factory=RuleSet)
    dialect: Dialect = "words"

    def check(self, key: str, candidate: str) -> Verdict:
        """Deny beats allow. Saved rules count in interactive mode only."""
        if self.mode == "bypass":
            return Verdict("allow", reason="The mode is bypass, which allows everything.")
        if denial := next(self.matching("deny", key, candidate), None):
            return Verdict("deny", (denial,))
        if self.reads_words(key):
            return self._check_each_command(candidate)
        if admission := next(self.matching("allow", key, candidate), None):
            return Verdict("allow", (admission,))
        return Verdict("unknown", suggestions=(_suggestion(key, candidate),))

    def reads_words(self, key: str) -> bool:
        return key == "bash" and self.dialect == "words"

    def matching(self, effect: Effect, key: str, text: str) -> Iterator[Entry]:
        """The rules in force that match `text` taken as one thing, such as a single command."""
        if key in EXACT_KEYS:
            return self._find(effect, key, lambda patterns: patterns.equal_to(text))
        if effect == "allow" and self.reads_words(key):
            return self._admitting(text.split())
        return self._find(effect, key, lambda patterns: patterns.prefixes_of(text))

    def _check_each_command(self, candidate: str) -> Verdict:
        from b4tui.core.permissions.shell import parse_line  # slow to import

        line = parse_line(candidate)
        for command in line.commands:
            for spelling in command.spellings:
                if denial := next(self.matching("deny", "bash", spelling), None):
                    return Verdict("deny", (denial,))
        if line.obstacle:
            return Verdict("unknown", reason=f"No rule can admit a line with {line.obstacle}.")

        found = [next(self._admitting(command.words), None) for command in line.commands]
        suggestions = dict.fromkeys(
            " ".join(command.words[:SUGGESTED_WORDS])
            for command, entry in zip(line.commands, found, strict=True)
            if entry is None
        )
        if suggestions:
            return Verdict("unknown", suggestions=tuple(suggestions))
        return Verdict("allow", tuple(dict.fromkeys(filter(None, found))))

    def _admitting(self, words: Sequence[str]) -> Iterator[Entry]:
        return self._find("allow", "bash", lambda patterns: patterns.first_words_of(words))

    def _find(self, effect: Effect, key: str, search: Search) -> Iterator[Entry]:
        sets: dict[Source, RuleSet] = {"config": self.config}
        if self.mode == "interactive":
            sets["saved"] = self.saved
        for source, rules in sets.items():
            for pattern in search(rules.patterns(effect, key)):
                yield Entry(effect, key, pattern, source)


def _suggestion(key: str, candidate: str) -> str:
    if key in PATH_KEYS:
        return posixpath.dirname(candidate).rstrip("/") + "/"
    if key == "bash":
        return " ".join(candidate.split()[:SUGGESTED_WORDS])
    return candidate
