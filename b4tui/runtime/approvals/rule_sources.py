"""Where the runtime's rules come from: the config and `permissions.json`, or a custom store."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from b4tui.core.config import Config
from b4tui.core.errors import B4Error
from b4tui.core.permissions.access import Access
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Mode, Policy, Rule, RuleSet, Verdict
from b4tui.core.permissions.store_policy import StorePolicy
from b4tui.sdk.stores import PermissionsStore


class Judge(Protocol):
    """The rules as they stood at one moment."""

    @property
    def mode(self) -> Mode: ...

    def check(self, key: str, candidate: str) -> Verdict: ...


class Rules(Protocol):
    def current(self) -> Judge: ...

    def allow(self, rules: Iterable[Rule]) -> None:
        """Save the rules of an "always"."""


class AppRules:
    """An app's rules, read afresh for each call. Every method blocks."""

    def __init__(
        self, config: Config, mode: Mode, protected: ProtectedPaths, confinement: Confinement
    ) -> None:
        self.mode = mode
        self.protected = protected
        self._confinement = confinement
        self._configured = config.permissions.rules
        self._store: PermissionsStore | None = config.permissions.store
        self._file = RuleFile(protected.app)
        self.before_saving_to_file: Callable[[], None] = lambda: None
        """Raises if no rule may be saved in `permissions.json`."""

    def current(self) -> Access:
        return Access(self._policy(), self.protected, self._confinement)

    def link_refusal(self, target: Path) -> str:
        return self.current().link_refusal(target)

    def allow(self, rules: Iterable[Rule]) -> None:
        if self._store is None:
            self.before_saving_to_file()
            self._file.allow(rules)
            return
        for rule in rules:
            self._store.add_allow(rule.key, rule.pattern)

    def uses_saved_file(self) -> bool:
        """Whether any rule that counts is in `permissions.json`."""
        if self._store is not None or self.mode != "interactive":
            return False
        try:
            saved = self._file.read()
        except B4Error:  # Each call reports it.
            return True
        return any([*saved.allow.values(), *saved.deny.values()])

    def _policy(self) -> Policy | StorePolicy:
        if (store := self._store) is not None:
            store.load()
            return StorePolicy(self.mode, store.match, getattr(store, "path_denials", None))
        saved = self._file.read() if self.mode == "interactive" else RuleSet()
        return Policy(self.mode, self._configured, saved)
