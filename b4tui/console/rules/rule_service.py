"""Reading, testing and changing an app's rules, whether a file or a custom store has them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from b4tui.console.rules.rule_change_log import RuleChange, RuleHistory
from b4tui.console.rules.rule_state import CUSTOM_LIMITS, SOURCES, RuleState
from b4tui.console.stores import Stores
from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.permissions.access import Access
from b4tui.core.permissions.path_comparison import real_path
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import (
    BASH_KEYS,
    PATH_KEYS,
    Dialect,
    Entry,
    Policy,
    RuleSet,
    Verdict,
)
from b4tui.core.permissions.store_policy import StorePolicy
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.system_prompt.prompt_files import markdown_only
from b4tui.core.text.secrets import MASK

if TYPE_CHECKING:
    from b4tui.console.session.services import Services

_FROM_STORE = "The app's own store says so."


def dialect_of(app: App | None) -> Dialect:
    """A bare server is taken for B4, whose rules admit more."""
    return "words" if app and app.kind == "python" else "prefix"


def link_refusal(stores: Stores, target: Path) -> str:
    """The runtime's check of a prompt file's link, for previews. B4 follows any link. Blocks."""
    if stores.app.kind == "node":
        return ""
    try:
        return _current_access(stores).link_refusal(target)
    except StoreError:  # Every run fails then, and `check` says why.
        return markdown_only(target)


def _current_access(stores: Stores) -> Access:
    reading = stores.reading()
    if store := stores.custom("permissions"):
        store.call("load")
        denials = partial(store.call, "pathDenials") if store.has("pathDenials") else None
        return _access(stores, StorePolicy(reading.mode, partial(store.call, "match"), denials))
    return _access(stores, Policy(reading.mode, reading.rules, RuleFile(stores.app).read()))


def _access(stores: Stores, policy: Policy | StorePolicy) -> Access:
    app, reading = stores.app, stores.reading()
    protected = ProtectedPaths(app, app.root / reading.env_file, reading.app_dir)
    return Access(policy, protected, reading.confinement)


class RuleService:
    """Every call blocks."""

    def __init__(self, stores: Stores, journal: JournalFile) -> None:
        self.file = RuleFile(stores.app)
        self.dialect = dialect_of(stores.app)
        self._stores = stores
        self._history = RuleHistory(journal)

    @classmethod
    def of(cls, services: Services) -> RuleService | None:
        return cls(services.stores, services.journal.file) if services.stores else None

    def state(self) -> RuleState:
        reading = self._stores.reading()
        if "permissions" in reading.stores:
            policy = Policy(reading.mode, RuleSet(), dialect=self.dialect)
            return RuleState(policy, reading.mode_source, custom=True, notice=reading.notice)
        saved, problem = self._read_file()
        policy = Policy(reading.mode, reading.rules, saved or RuleSet(), self.dialect)
        access = _access(self._stores, policy) if self.dialect == "words" else None
        return RuleState(
            policy,
            reading.mode_source,
            workspace=str(real_path(self._stores.app.workspace)),
            access=access,
            suspension=access.suspension() if access else "",
            sandboxed=reading.sandboxed,
            problem=problem,
            unread=saved is None,
            notice=reading.notice,
            # Only B4 writes the file from a copy in its memory.
            revoked=frozenset(self._history.revoked() if self.dialect == "prefix" else ()),
        )

    def test(self, state: RuleState, key: str, candidate: str) -> Verdict:
        """What the runtime would say. A path starts at the workspace, as a tool's does."""
        written = candidate
        if key in PATH_KEYS:
            path = self._stores.app.workspace / candidate
            written, candidate = os.path.normpath(path), str(real_path(path))
        if self.dialect == "prefix":
            return self._test_in_b4(state, "bash" if key in BASH_KEYS else key, candidate)
        access = state.access or _current_access(self._stores)
        verdict = access.check(key, written)
        if verdict.decision != "deny" and written != candidate:
            verdict = access.check(key, candidate)
        return replace(verdict, reason=verdict.reason or _FROM_STORE) if state.custom else verdict

    def findings(self) -> list[Finding]:
        """What `check` says of the rules."""
        state = self.state()
        found = [Finding("error", SOURCES["saved"], state.problem)] if state.problem else []
        for entry in state.entries:
            is_call = entry.key in (*BASH_KEYS, *PATH_KEYS)
            if is_call and (remark := state.remark(entry)).startswith("dead:"):
                in_config = f"permissions.{entry.effect}.{entry.key}"
                place = in_config if entry.source == "config" else SOURCES["saved"]
                found.append(Finding("warning", place, f"The rule {entry} is {remark}."))
        if self._stores.reading().confinement.state == "on":
            with suppress(StoreError):  # Already listed, or the store's own fault.
                if suspension := _current_access(self._stores).suspension():
                    found.append(Finding("warning", "permissions.deny", suspension))
        return found

    def change(self, add: Sequence[Entry] = (), remove: Sequence[Entry] = ()) -> RuleChange:
        """Make one change that `undo` can take back."""
        for entry in remove:
            if entry.source == "config":
                config = self._stores.app.config_file.name
                raise B4Error(f"The rule {entry} is in {config}. Change it there.")
        if store := self._stores.custom("permissions"):
            if remove or any(entry.effect == "deny" for entry in add):
                raise B4Error(CUSTOM_LIMITS)
            store.call("load")
            for entry in add:
                store.call("addAllow", entry.key, entry.pattern)
            return RuleChange(add)
        change = RuleChange(*self.file.change(add, remove))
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

    def undo(self) -> RuleChange:
        if self._stores.custom("permissions"):
            raise B4Error(CUSTOM_LIMITS)
        if (latest := self._history.latest()) is None:
            raise B4Error("There is no change of rules to undo.")
        change_id, change = latest
        if any(MASK in entry.pattern for entry in (*change.added, *change.removed)):
            self._history.drop(change_id)
            raise B4Error("That rule held a secret, so it was not recorded. Change it by hand.")
        undone = RuleChange(*self.file.change(add=change.removed, remove=change.added))
        self._note_revoked(undone, change.removed)
        self._history.drop(change_id)
        return undone

    def _test_in_b4(self, state: RuleState, key: str, candidate: str) -> Verdict:
        workspace = real_path(self._stores.app.workspace)
        if key in PATH_KEYS and Path(candidate).is_relative_to(workspace):
            return Verdict("allow", reason="A path inside the workspace needs no rule.")
        store = self._stores.custom("permissions") if state.custom else None
        if store is None or state.policy.mode == "bypass":
            return state.policy.check(key, candidate)
        store.call("load")
        return Verdict(store.call("match", key, candidate), reason=_FROM_STORE)

    def _note_revoked(self, change: RuleChange, wanted: Sequence[Entry]) -> None:
        if self.dialect == "prefix":
            self._history.note_revoked(change.removed, wanted)

    def _read_file(self) -> tuple[RuleSet | None, str]:
        try:
            saved = self.file.read()
        except StoreError as error:
            return None, str(error)
        if self.dialect == "prefix" and self.file.unreadable_to_b4():
            return saved, (
                f"B4 cannot read {self.file.path}, which has a byte order mark or is UTF-16. "
                "Save it as plain UTF-8, or change any rule here."
            )
        return saved, ""
