"""Rules, and the verdict that they give on a command, a path or a tool."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

Mode = Literal["interactive", "non-interactive", "bypass"]
Effect = Literal["allow", "deny"]
Decision = Effect | Literal["unknown"]
Source = Literal["config", "saved", "store"]
Dialect = Literal["prefix", "words"]
"""How rules match: as B4's raw prefixes, or by a command's whole words and a path's whole names."""

EFFECTS: tuple[Effect, ...] = ("allow", "deny")
PATH_KEYS = ("readFile", "writeFile", "listDir")
EXACT_KEYS = ("tool", "subagent", "clientTool")
LINE_KEYS = ("exactBash", "hostBash")
"""Rules for one whole line, confined and unconfined. B4 does not know them."""
BASH_KEYS = ("bash", *LINE_KEYS)
KEYS = (*BASH_KEYS, *PATH_KEYS, "memory", *EXACT_KEYS)


class Patterns:
    """One key's patterns, indexed so that many cost no more. Matches come broadest first."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = dict.fromkeys(patterns)
        self._lengths = sorted({len(pattern) for pattern in self._patterns})

    def __iter__(self) -> Iterator[str]:
        return iter(self._patterns)

    def equal_to(self, text: str) -> Iterator[str]:
        if text in self._patterns:
            yield text

    def prefixes_of(self, text: str) -> Iterator[str]:
        for length in self._lengths:
            if length <= len(text):
                yield from self.equal_to(text[:length])

    def paths_holding(self, path: str) -> Iterator[str]:
        """The patterns that are the path or a folder above it, not just the start of a name."""
        whole = f"{path}/"
        for pattern in self.prefixes_of(whole):
            if pattern.endswith("/") or whole[len(pattern)] == "/":
                yield pattern

    def first_words_of(self, words: Sequence[str]) -> Iterator[str]:
        """The patterns that are a command's first whole words, however they are spaced."""
        longest, start = max(self._lengths, default=0), ""
        for word in words:
            start = f"{start} {word}" if start else word
            if len(start) > longest:
                return
            yield from self.equal_to(start)
            yield from self._respaced.get(start, ())

    @cached_property
    def _respaced(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for pattern in self._patterns:
            if (spelling := " ".join(pattern.split())) != pattern:
                found.setdefault(spelling, []).append(pattern)
        return found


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
    suggestion: Rule | None = None
    """When unknown: the narrowest rule that admits the call. With none, "always" is not offered."""
    reason: str = ""
    """Why it is so, where the rules do not show that."""
    confined: bool | None = None
    """For a command: whether it would run confined, where that is known."""
    protected: str = ""
    """For a protected path: what it is."""


BYPASSED = Verdict("allow", reason="The mode is bypass, which allows everything.")


@dataclass(frozen=True)
class Policy:
    mode: Mode
    config: RuleSet
    saved: RuleSet = field(default_factory=RuleSet)
    dialect: Dialect = "words"

    def check(self, key: str, candidate: str) -> Verdict:
        """Judge a call. Deny beats allow, and saved rules count in interactive mode only.

        A command is checked as `bash`, which `exactBash` rules admit too, or as `hostBash` if it
        is to run unconfined.
        """
        if self.mode == "bypass":
            return BYPASSED
        if key in BASH_KEYS and self.dialect == "words":
            return self._check_line(key, candidate)
        if denial := next(self.matching("deny", key, candidate), None):
            return Verdict("deny", (denial,))
        if admission := next(self.matching("allow", key, candidate), None):
            return Verdict("allow", (admission,))
        return Verdict("unknown", suggestion=Rule(key, candidate))

    def allow_by_name(self, key: str, path: str) -> Verdict | None:
        """The verdict of an allow rule for this very path, and not for a folder above it."""
        named = [e for e in self.matching("allow", key, path) if e.pattern.rstrip("/") == path]
        return Verdict("allow", (named[0],)) if named else None

    def path_denials(self) -> list[Entry]:
        """Every deny rule in force that is for a path."""
        return [entry for key in PATH_KEYS for entry in self._find("deny", key, iter)]

    def matching(self, effect: Effect, key: str, text: str) -> Iterator[Entry]:
        """The rules in force that match `text` taken as one thing, such as a single command."""
        if key in LINE_KEYS and self.dialect == "prefix":
            return iter(())
        if key in (*EXACT_KEYS, *LINE_KEYS):
            return self._find(effect, key, lambda patterns: patterns.equal_to(text))
        if effect == "allow" and self.dialect == "words" and key == "bash":
            return self._admitting(text.split())
        if effect == "allow" and self.dialect == "words" and key in PATH_KEYS:
            return self._find(effect, key, lambda patterns: patterns.paths_holding(text))
        return self._find(effect, key, lambda patterns: patterns.prefixes_of(text))

    def _check_line(self, key: str, candidate: str) -> Verdict:
        from b4tui.core.permissions.bash_parser import MAX_LINE_CHARS, parse_line  # slow to import

        line = parse_line(candidate)
        for text in (candidate, *(s for command in line.commands for s in command.spellings)):
            for denying in BASH_KEYS:
                if denial := next(self.matching("deny", denying, text), None):
                    return Verdict("deny", (denial,))
        if len(candidate) > MAX_LINE_CHARS:  # It was not searched for denied commands.
            return Verdict("unknown", reason=f"No rule can admit a line with {line.obstacle}.")

        exact = Rule("hostBash" if key == "hostBash" else "exactBash", candidate)
        if admission := next(self.matching("allow", exact.key, candidate), None):
            return Verdict("allow", (admission,))
        if key != "bash":
            return Verdict("unknown", suggestion=None if key == "hostBash" else exact)
        if line.obstacle:
            reason = f"Only a rule for the exact line can admit one with {line.obstacle}."
            return Verdict("unknown", suggestion=exact, reason=reason)
        found = [next(self._admitting(command.words), None) for command in line.commands]
        if not all(found):
            return Verdict("unknown", suggestion=exact)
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
