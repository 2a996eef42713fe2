"""Reading, testing and changing an app's rules, whether a file or a custom store has them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from b4tui.console.rules.rule_change_log import RuleChange, RuleHistory
from b4tui.console.stores import Stores
from b4tui.core.app.findings import Finding
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.permissions.confinement import SANDBOX_WORKSPACE
from b4tui.core.permissions.path_comparison import real_path
from b4tui.core.permissions.prompt_links import markdown_only
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rule_state import RuleState
from b4tui.core.permissions.rules import BASH_KEYS, PATH_KEYS, Entry, Verdict
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import MASK

if TYPE_CHECKING:
    from b4tui.console.session.services import Services


def link_refusal(stores: Stores, target: Path) -> str:
    """Why the runtime would not follow a prompt file's link; empty if it would. Blocks."""
    if not stores.app.traits.guards_access:
        return ""
    try:
        return stores.rules().access().link_refusal(target)
    except StoreError:  # Every run fails then, and `check` says why.
        return markdown_only(target)


class RuleService:
    """The use cases of rules, with a journal of changes for undo. Every call blocks."""

    def __init__(self, stores: Stores, journal: JournalFile) -> None:
        self.file = RuleFile(stores.app)
        self.traits = stores.app.traits
        self.dialect = self.traits.dialect
        self._stores = stores
        self._history = RuleHistory(journal)

    @classmethod
    def of(cls, services: Services) -> RuleService | None:
        return cls(services.stores, services.journal.file) if services.stores else None

    def state(self) -> RuleState:
        state = self._stores.rules().state()
        if self.traits.owns_rule_file and not state.limits:  # It can write a revoked rule back.
            return replace(state, revoked=frozenset(self._history.revoked()))
        return state

    def test(self, state: RuleState, key: str, candidate: str) -> Verdict:
        """What the runtime would say. A path starts at the workspace, as a tool's does."""
        if self._stores.summary().confinement.sandbox:
            if key in PATH_KEYS:
                candidate = os.path.normpath(SANDBOX_WORKSPACE / candidate)
            return state.judge("bash" if key in BASH_KEYS else key, candidate)
        written = candidate
        if key in PATH_KEYS:
            path = self._stores.app.workspace / candidate
            written, candidate = os.path.normpath(path), str(real_path(path))
        if not self.traits.guards_access:
            workspace = real_path(self._stores.app.workspace)
            if key in PATH_KEYS and Path(candidate).is_relative_to(workspace):
                return Verdict("allow", reason="A path inside the workspace needs no rule.")
            return state.judge("bash" if key in BASH_KEYS else key, candidate)
        verdict = state.judge(key, written)
        if verdict.decision != "deny" and written != candidate:
            return state.judge(key, candidate)
        return verdict

    def findings(self) -> list[Finding]:
        """What `check` says of the rules."""
        state = self.state()
        if state.in_store and state.unread:  # A sound app can be checked away from its database.
            return []
        found = [Finding("error", state.place("saved"), state.problem)] if state.problem else []
        for entry in state.entries:
            is_call = entry.key in (*BASH_KEYS, *PATH_KEYS)
            if is_call and (remark := state.remark(entry)).startswith("dead:"):
                in_config = f"permissions.{entry.effect}.{entry.key}"
                place = in_config if entry.source == "config" else state.place("saved")
                found.append(Finding("warning", place, f"The rule {entry} is {remark}."))
        if self._stores.summary().confinement.state == "on":
            with suppress(StoreError):  # Already listed, or the store's own fault.
                rules = self._stores.rules()
                if suspension := rules.for_tools(rules.access()).suspension():
                    found.append(Finding("warning", "permissions.deny", suspension))
        return found

    def change(self, add: Sequence[Entry] = (), remove: Sequence[Entry] = ()) -> RuleChange:
        """Make one change that `undo` can take back."""
        for entry in remove:
            if entry.source == "config":
                config = self._stores.app.config_file.name
                raise B4Error(f"The rule {entry} is in {config}. Change it there.")
        rules = self._stores.rules()
        change = RuleChange(*rules.change(add, remove))
        if rules.limits:
            return change
        try:
            self._note_revoked(change, add)
            if change:
                self._history.add(change)
        except StoreError:  # The rules have changed all the same, and the caller must know that.
            return replace(change, recorded=False)
        return change

    def retract(self, change: RuleChange) -> None:
        """Take back rules that `change` added, as if they had never been saved."""
        self.file.change(remove=change.added)
        with suppress(StoreError):
            if (latest := self._history.latest()) and latest[1] == change:
                self._history.drop(latest[0])

    def can_undo(self) -> bool:
        with suppress(StoreError):
            return self._history.latest() is not None
        return True  # Then `undo` says what is wrong.

    def undo(self) -> RuleChange:
        rules = self._stores.rules()
        if rules.limits:
            raise B4Error(rules.limits)
        if (latest := self._history.latest()) is None:
            raise B4Error("There is no change of rules to undo.")
        change_id, change = latest
        if any(MASK in entry.pattern for entry in (*change.added, *change.removed)):
            self._history.drop(change_id)
            raise B4Error("That rule held a secret, so it was not recorded. Change it by hand.")
        undone = RuleChange(*rules.change(add=change.removed, remove=change.added))
        self._note_revoked(undone, change.removed)
        self._history.drop(change_id)
        return undone

    def _note_revoked(self, change: RuleChange, wanted: Sequence[Entry]) -> None:
        if self.traits.owns_rule_file:
            self._history.note_revoked(change.removed, wanted)
