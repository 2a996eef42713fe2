"""All that a custom store needs: the protocols, with B4's methods in snake case, and their types.

Every method is a plain function that may block. The runtime calls it from worker threads, several
at once, and never closes a store. A `checkpointer` is any synchronous LangGraph saver.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Protocol

from b4tui.core.approvals.grants import ConsumeOutcome, Grant
from b4tui.core.memory.changes import Change, ConflictError, Lookup, TransactionalStore
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.rows import Row
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.store import Browse, MemoryStore, Page, Pruned, Search
from b4tui.core.permissions.rules import Decision, Mode, Policy, RuleSet, Verdict
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.client_tool_calls import (
    AnswerOutcome,
    ClientResult,
    SettleOutcome,
    ToolCallRecord,
)
from b4tui.core.threads.thread_store import Thread, ThreadStatus

__all__ = [
    "AnswerOutcome",
    "Browse",
    "Change",
    "ClientResult",
    "ClientToolCallStore",
    "ConflictError",
    "ConsumeOutcome",
    "Decision",
    "Embedding",
    "Grant",
    "GrantStore",
    "JsonObject",
    "Lookup",
    "MemoryStore",
    "Mode",
    "Page",
    "PermissionsStore",
    "Policy",
    "Pruned",
    "Record",
    "Row",
    "RuleSet",
    "Search",
    "Settings",
    "SettleOutcome",
    "Source",
    "Thread",
    "ThreadStatus",
    "ThreadsStore",
    "ToolCallRecord",
    "TransactionalStore",
    "Verdict",
]


class ThreadsStore(Protocol):
    """`threadsStore`. Times are text in the form `2026-01-02T03:04:05.678Z`."""

    def create_thread(
        self, thread_id: str | None = None, metadata: JsonObject | None = None
    ) -> Thread:
        """Add an idle thread and return it. Choose an id if none is given; raise if it is taken."""

    def get_thread(self, thread_id: str) -> Thread | None:
        """Return the thread with this id, or None."""

    def list_threads(self) -> Sequence[Thread]:
        """Return every thread, last updated first."""

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread. An unknown id is no error."""

    def update_status(self, thread_id: str, status: ThreadStatus) -> None:
        """Set a thread's status and renew its `updated_at`. Ignore an unknown id."""

    def update_metadata(self, thread_id: str, patch: JsonObject) -> None:
        """Merge `patch` into the metadata's top level; renew `updated_at`. Ignore an unknown id."""


class PermissionsStore(Protocol):
    """`permissions.store`. It replaces the config's mode and rules, and `permissions.json`.

    It may also have `path_denials()`, which lists its deny rules for paths as `(key, pattern)`.
    They then count as the config's would: when relative, through links, and against commands.

    With `list_rules()` and `change_rules(add, remove)`, as `PostgresPermissionStore` has them, the
    console can list, edit and remove its rules.
    """

    @property
    def mode(self) -> Mode:
        """The permissions mode. It is read when the app loads, before any call of `load`."""

    def load(self) -> None:
        """Take in other processes' rules. It is called at boot and before each tool call."""

    def match(self, key: str, candidate: str) -> Decision:
        """Return `allow`, `deny` or `unknown` for a command, path or name under a rule's key.

        It is asked about every path, and every command under `bash`, `exactBash` and `hostBash`.
        A command's candidate is the whole line, which may hold several: `Policy.check` tests each.
        A rule under `exactBash` or `hostBash` must match only an equal line.
        """

    def add_allow(self, key: str, pattern: str) -> None:
        """Save the allow rule of an "always" answer, so that `match` counts it from now on."""


class GrantStore(Protocol):
    """`approvals.grantStore`. It is given the hashes of tokens, never a token."""

    def issue(self, grant: Grant) -> None:
        """Store a new grant. Raise if the thread has one for that interrupt already."""

    def get(self, thread_id: str, interrupt_id: str) -> Grant | None:
        """Return the grant for a thread's interrupt, in any state, or None."""

    def list_for_thread(self, thread_id: str) -> Sequence[Grant]:
        """Return a thread's grants, in any state, oldest first."""

    def consume(
        self, *, thread_id: str, interrupt_id: str, decision: str, at: str, by: str | None = None
    ) -> tuple[ConsumeOutcome, Grant | None]:
        """Spend a grant atomically, recording the `decision`, its time and who made it.

        Return the outcome and the grant as it then is. Of all callers, in all processes, one gets
        `consumed`. The others get `already_consumed`, `voided`, or `missing` with None.
        """

    def void_outstanding(
        self, *, thread_id: str, keep_interrupt_ids: Collection[str], at: str
    ) -> int:
        """Void a thread's unvoided grants, even consumed ones, save those kept. Return how many."""

    def prune(self, *, before: str) -> int:
        """Delete the grants voided before a time, and no others. Return how many."""


class ClientToolCallStore(Protocol):
    """`server.agui.clientToolStore`. It never judges expiry, except in `prune`."""

    def issue(self, record: ToolCallRecord) -> None:
        """Store a new record. Change nothing if the thread has one for that call already."""

    def get(self, thread_id: str, tool_call_id: str) -> ToolCallRecord | None:
        """Return the record of a thread's call, in any state, or None."""

    def list_for_thread(self, thread_id: str) -> Sequence[ToolCallRecord]:
        """Return a thread's records, oldest first, and then by id."""

    def list_outstanding(self, thread_id: str) -> Sequence[ToolCallRecord]:
        """Return a thread's `client` records that are not answered or voided, in that order."""

    def answer(
        self, *, thread_id: str, tool_call_id: str, result: ClientResult, at: str
    ) -> tuple[AnswerOutcome, ToolCallRecord | None]:
        """Store the result of an outstanding call, atomically.

        Return the outcome and the record as it then is. Of all callers, one gets `answered`. The
        others get `already_answered`, `voided`, or `missing` with None, as for a `server` record.
        """

    def void_outstanding(
        self, *, thread_id: str, at: str, tool_call_ids: Collection[str] | None = None
    ) -> int:
        """Void the named outstanding calls, or all of the thread's. Return how many."""

    def settle(self, *, thread_id: str, tool_call_id: str, at: str) -> SettleOutcome:
        """Set a `server` record's `settled_at`, once. A `client` record is `missing`."""

    def delete_thread(self, thread_id: str) -> None:
        """Delete all of a thread's records, if it has any."""

    def prune(self, *, before: str) -> int:
        """Delete the records that ended before a time, and return how many.

        A `server` record ends at `settled_at`. A `client` record ends at the first that is set of
        `voided_at`, `answered_at` and `expires_at`.
        """
