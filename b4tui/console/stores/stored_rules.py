"""An app's rules, from its config and `.b4/permissions.json`, or from its custom store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import ClassVar

from b4tui.console.stores.custom_store import CustomStore
from b4tui.core.app.folder import App
from b4tui.core.app.summary import AppSummary
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.permissions.access import Access
from b4tui.core.permissions.confinement import SANDBOX_WORKSPACE
from b4tui.core.permissions.path_comparison import real_path
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rule_state import RuleState
from b4tui.core.permissions.rules import Entry, Policy, RuleSet, Source, Verdict
from b4tui.core.permissions.sandbox_access import SandboxAccess
from b4tui.core.permissions.store_policy import StorePolicy

Entries = Sequence[Entry]


@dataclass(frozen=True)
class StoredRules(ABC):
    """The rules as they can be read and changed with no runtime. Every call blocks."""

    app: App
    summary: AppSummary
    limits: ClassVar[str] = ""
    """What the store cannot do, in words for the user. Empty if any change can be undone."""

    @abstractmethod
    def state(self) -> RuleState:
        """The rules as they are now. A broken file is its `problem`, and does not raise."""

    @abstractmethod
    def access(self) -> Access:
        """How a runtime that guards access would judge a call on the host. Raises `StoreError`."""

    @abstractmethod
    def change(self, add: Entries, remove: Entries) -> tuple[Entries, Entries]:
        """Save a change, and return what was really added and removed."""

    def for_tools(self, access: Access) -> Access | SandboxAccess:
        """What judges a tool's call: `access`, unless the tools act in a sandbox."""
        if self.summary.confinement.sandbox:
            return SandboxAccess(self.app, SANDBOX_WORKSPACE, access.policy)
        return access

    def _guard(self, policy: Policy | StorePolicy) -> Access:
        app, summary = self.app, self.summary
        protected = ProtectedPaths(app, app.root / summary.env_file, summary.app_dir)
        return Access(policy, protected, summary.confinement)


class FileRules(StoredRules):
    def state(self) -> RuleState:
        summary, traits, file = self.summary, self.app.traits, RuleFile(self.app)
        saved, problem = None, ""
        try:
            saved = file.read()
        except StoreError as error:
            problem = str(error)
        if not problem and traits.owns_rule_file and file.unreadable_to_b4():
            problem = (
                f"B4 cannot read {file.path}, which has a byte order mark or is UTF-16. "
                "Save it as plain UTF-8, or change any rule here."
            )
        policy = Policy(summary.mode, summary.rules, saved or RuleSet(), traits.dialect)
        access = self.for_tools(self._guard(policy)) if traits.guards_access else None
        return RuleState(
            policy,
            (access or policy).check,
            summary.mode_source,
            summary.notice,
            workspace=str(real_path(self.app.workspace)),
            suspension=access.suspension() if access else "",
            sandboxed=summary.sandboxed,
            problem=problem,
            unread=saved is None,
        )

    def access(self) -> Access:
        return self._guard(Policy(self.summary.mode, self.summary.rules, RuleFile(self.app).read()))

    def change(self, add: Entries, remove: Entries) -> tuple[Entries, Entries]:
        return RuleFile(self.app).change(add, remove)


@dataclass(frozen=True)
class CustomRules(StoredRules):
    store: CustomStore
    limits = (
        "This app has a permissions store of its own. Its interface can test a call and add an "
        "allow rule; it cannot list rules, remove one, or add a deny rule."
    )

    def state(self) -> RuleState:
        summary, traits = self.summary, self.app.traits
        policy = Policy(summary.mode, RuleSet(), dialect=traits.dialect)
        judge = self._ask if traits.guards_access or summary.mode != "bypass" else policy.check
        return RuleState(
            policy, judge, summary.mode_source, summary.notice, self.limits, in_store=True
        )

    def access(self) -> Access:
        store = self.store
        store.call("load")
        denials = partial(store.call, "pathDenials") if store.has("pathDenials") else None
        return self._guard(StorePolicy(self.summary.mode, partial(store.call, "match"), denials))

    def change(self, add: Entries, remove: Entries) -> tuple[Entries, Entries]:
        if remove or any(entry.effect == "deny" for entry in add):
            raise B4Error(self.limits)
        self.store.call("load")
        for entry in add:
            self.store.call("addAllow", entry.key, entry.pattern)
        return add, ()

    def _ask(self, key: str, candidate: str) -> Verdict:
        if self.app.traits.guards_access:
            verdict = self.for_tools(self.access()).check(key, candidate)
        else:
            self.store.call("load")
            verdict = Verdict(self.store.call("match", key, candidate))
        return replace(verdict, reason=verdict.reason or "The app's own store says so.")


class EditableRules(CustomRules):
    """The rules of a custom store that can list and change them, as the Postgres store can."""

    limits = ""
    METHODS = ("listRules", "changeRules")

    def state(self) -> RuleState:
        state = super().state()
        try:
            entries = [Entry(**rule) for rule in self.store.call("listRules")]
        except StoreError as error:
            return replace(state, problem=str(error), unread=True)
        policy = Policy(self.summary.mode, _set_of(entries, "config"), _set_of(entries, "saved"))
        listed = self.for_tools(self._guard(policy))

        def judge(key: str, candidate: str) -> Verdict:
            """The store decides. The list can say which rule did, if it agrees."""
            verdict, explained = self._ask(key, candidate), listed.check(key, candidate)
            return explained if explained.decision == verdict.decision else verdict

        return replace(state, policy=policy, judge=judge, suspension=listed.suspension())

    def change(self, add: Entries, remove: Entries) -> tuple[Entries, Entries]:
        sides = ([asdict(entry) for entry in side] for side in (add, remove))
        added, removed = self.store.call("changeRules", *sides)
        return [Entry(**rule) for rule in added], [Entry(**rule) for rule in removed]


def _set_of(entries: Iterable[Entry], source: Source) -> RuleSet:
    patterns: dict[str, dict[str, list[str]]] = {"allow": {}, "deny": {}}
    for entry in entries:
        if entry.source == source:
            patterns[entry.effect].setdefault(entry.key, []).append(entry.pattern)
    return RuleSet(**patterns)
