"""The verdicts of a custom permissions store, which can only be asked about one call at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from b4tui.core.errors import StoreError
from b4tui.core.permissions.rules import (
    BASH_KEYS,
    LINE_KEYS,
    Decision,
    Entry,
    Mode,
    Policy,
    RuleSet,
    Verdict,
)

_NO_RULES = Policy("interactive", RuleSet())
_OTHER_ENDING = " --and-more"


@dataclass(frozen=True)
class StorePolicy:
    """Stands in for a `Policy` in a Python app that has `permissions.store`."""

    mode: Mode
    match: Callable[[str, str], Decision]
    list_denials: Callable[[], Iterable[Sequence[str]]] | None = None
    """The store's `path_denials`, if it has that optional method."""

    def check(self, key: str, candidate: str) -> Verdict:
        keys = BASH_KEYS if key in BASH_KEYS else (key,)
        decisions = {each: self._decide(each, candidate) for each in keys}
        if "deny" in decisions.values():
            return Verdict("deny")
        for admitting in ("bash", "exactBash") if key == "bash" else (key,):
            if decisions[admitting] == "allow" and not self._is_too_wide(admitting, candidate):
                return Verdict("allow")
        return _NO_RULES.check(key, candidate)  # for what "always" would save

    def allow_by_name(self, key: str, path: str) -> Verdict | None:
        """The verdict of a rule for this very path. One for a folder admits a shorter name too."""
        decisions = (self._decide(key, path), self._decide(key, path[:-1]))
        return Verdict("allow") if decisions[0] == "allow" != decisions[1] else None

    def path_denials(self) -> list[Entry]:
        pairs = self.list_denials() if self.list_denials else ()
        return [Entry("deny", key, pattern, "store") for key, pattern in pairs]

    def _is_too_wide(self, key: str, line: str) -> bool:
        """Whether the store allows a longer line too, as one that does not know these keys may."""
        return key in LINE_KEYS and self._decide(key, line + _OTHER_ENDING) == "allow"

    def _decide(self, key: str, candidate: str) -> Decision:
        decision = self.match(key, candidate)
        if decision not in ("allow", "deny", "unknown"):
            raise StoreError(
                f"permissions.store: match returned {decision!r}, not allow, deny or unknown."
            )
        return decision
