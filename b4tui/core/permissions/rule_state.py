"""An app's rules at one moment, and what they say of a call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from b4tui.core.permissions.rule_wording import remark
from b4tui.core.permissions.rules import PATH_KEYS, Entry, Policy, Source, Verdict

_PLACES = {"config": "the config", "saved": ".b4/permissions.json", "store": "the app's store"}


@dataclass(frozen=True, eq=False)
class RuleState:
    policy: Policy
    judge: Callable[[str, str], Verdict]
    """Gives the runtime's verdict on a key and a candidate. It may block."""
    mode_source: str
    notice: str = ""
    limits: str = ""
    """What a custom store cannot do, such as list its rules; empty for the file."""
    in_store: bool = False
    """Whether the saved rules are in the config's `permissions.store`, and not in the file."""
    sandboxed: bool = False
    problem: str = ""
    """What is wrong with the file or the store. Every run fails until that is mended."""
    unread: bool = False
    """The saved rules are missing from `policy`."""
    revoked: frozenset[Entry] = frozenset()
    workspace: str = ""
    suspension: str = ""
    """Why `bash` and `exactBash` rules admit nothing now; empty if they count."""

    @property
    def console_saves(self) -> bool:
        """Whether "always" is ours to save. A sandbox thread may keep rules of its own."""
        return not (self.in_store or self.sandboxed)

    def place(self, source: Source) -> str:
        """Where the rules of a source are kept."""
        return _PLACES["store" if self.in_store and source == "saved" else source]

    @cached_property
    def entries(self) -> list[Entry]:
        """Every rule once, starting with the revoked ones that are back."""
        return sorted(self._counts, key=lambda entry: entry not in self.revoked)

    @cached_property
    def returned(self) -> list[Entry]:
        return [entry for entry in self.revoked if entry in self._counts]

    def remark(self, entry: Entry) -> str:
        if entry in self.revoked:
            return "back after you revoked it"
        if found := remark(entry, self.policy):
            return found
        inside = entry.key in PATH_KEYS and entry.pattern.startswith(f"{self.workspace}/")
        if inside and self.workspace and self.policy.dialect == "prefix":
            return "dead: B4 applies no rule inside the workspace"
        if self.suspension and entry.effect == "allow" and entry.key in ("bash", "exactBash"):
            return "suspended: every command asks"
        return "listed twice" if self._counts[entry] > 1 else ""

    @cached_property
    def _counts(self) -> Counter[Entry]:
        return Counter([*self.policy.config.entries("config"), *self.policy.saved.entries("saved")])


def explain(verdict: Verdict, key: str, state: RuleState) -> list[str]:
    """Which rules decided and where they are from, or else what happens with none."""
    lines = [f"{entry}, from {state.place(entry.source)}" for entry in verdict.deciding]
    if verdict.confined is not None and verdict.decision != "deny":
        lines.append("It would run confined." if verdict.confined else "It would run unconfined.")
    if verdict.reason:
        lines.append(verdict.reason)
    if verdict.decision != "unknown":
        return lines
    if state.policy.mode == "interactive":
        outcome = "the runtime asks"
    else:
        outcome = f"it is {'allowed' if key in ('memory', 'clientTool') else 'refused'} unasked"
    gated = f", if the agent wants this {key} approved" if key in ("tool", "subagent") else ""
    return [*lines, f"No rule decides, so {outcome}{gated}."]
