"""Where the runtime's rules come from: the config and `permissions.json`, or a custom store."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

from b4tui.core.errors import StoreError
from b4tui.core.permissions.file import RuleFile
from b4tui.core.permissions.rules import Mode, Policy, Rule, RuleSet, Verdict
from b4tui.sdk.stores import PermissionsStore


class Judge(Protocol):
    """The rules as they stood at one moment."""

    @property
    def mode(self) -> Mode: ...

    def check(self, key: str, candidate: str) -> Verdict: ...


@dataclass(frozen=True)
class FileRules:
    mode: Mode
    config: RuleSet
    file: RuleFile

    def current(self) -> Judge:
        """Reads the saved rules, in the one mode that uses them."""
        saved = self.file.read() if self.mode == "interactive" else RuleSet()
        return Policy(self.mode, self.config, saved)

    def allow(self, rules: Iterable[Rule]) -> None:
        self.file.allow(rules)


@dataclass(frozen=True)
class StoreRules:
    store: PermissionsStore

    @property
    def mode(self) -> Mode:
        return self.store.mode

    def current(self) -> Self:
        self.store.load()
        return self

    def allow(self, rules: Iterable[Rule]) -> None:
        for rule in rules:
            self.store.add_allow(rule.key, rule.pattern)

    def check(self, key: str, candidate: str) -> Verdict:
        decision = "allow" if self.mode == "bypass" else self.store.match(key, candidate)
        if decision not in ("allow", "deny", "unknown"):
            raise StoreError(
                f"permissions.store: match returned {decision!r}, not allow, deny or unknown."
            )
        if decision == "unknown":  # What "always" would save is what it would with no rules.
            return Policy("interactive", RuleSet()).check(key, candidate)
        return Verdict(decision)
