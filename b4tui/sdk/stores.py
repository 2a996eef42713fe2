"""What a config's custom stores must provide: B4's methods, in snake case.

Every method is a plain function that may block. The runtime calls it from worker threads, several
at once, and never closes a store. A `checkpointer` is any synchronous LangGraph saver.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Protocol

from b4tui.core.approvals.grants import ConsumeOutcome, Grant
from b4tui.core.permissions.rules import Decision, Mode
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.thread_store import Thread, ThreadStatus


class ThreadsStore(Protocol):
    """`threadsStore`. Times are text in the form `2026-01-02T03:04:05.678Z`."""

    def create_thread(
        self, thread_id: str | None = None, metadata: JsonObject | None = None
    ) -> Thread:
        """Add an idle thread, with an id of the store's choosing if none is given."""

    def get_thread(self, thread_id: str) -> Thread | None:
        """None for an unknown id."""

    def list_threads(self) -> Sequence[Thread]:
        """All of them, newest update first."""

    def delete_thread(self, thread_id: str) -> None:
        """An unknown id is no error."""

    def update_status(self, thread_id: str, status: ThreadStatus) -> None:
        """Also renews `updated_at`."""

    def update_metadata(self, thread_id: str, patch: JsonObject) -> None:
        """Merge `patch` in, one level deep, and renew `updated_at`. Ignore an unknown id."""


class PermissionsStore(Protocol):
    """`permissions.store`. It replaces the config's mode and rules, and `permissions.json`.

    It may also have `path_denials()`, which lists its deny rules for paths as `(key, pattern)`.
    They then count as the config's would: when relative, through links, and against commands.
    """

    @property
    def mode(self) -> Mode:
        """Read when the app loads, before any call of `load`."""

    def load(self) -> None:
        """Called at boot and before each tool call, so that other processes' rules can count."""

    def match(self, key: str, candidate: str) -> Decision:
        """Asked about every command under `bash`, `exactBash` and `hostBash`, and every path.

        A command's candidate is the whole line, which may hold several commands. A rule under
        `exactBash` or `hostBash` must match only an equal line.
        """

    def add_allow(self, key: str, pattern: str) -> None:
        """Save the rule of an "always"."""


class GrantStore(Protocol):
    """`approvals.grantStore`. It is given the hashes of tokens, never a token."""

    def issue(self, grant: Grant) -> None:
        """Raise if the thread has a grant for that interrupt already."""

    def get(self, thread_id: str, interrupt_id: str) -> Grant | None:
        """None if there is no such grant."""

    def list_for_thread(self, thread_id: str) -> Sequence[Grant]:
        """Oldest first."""

    def consume(
        self, *, thread_id: str, interrupt_id: str, decision: str, at: str, by: str | None = None
    ) -> tuple[ConsumeOutcome, Grant | None]:
        """Spend a grant atomically: of all callers, in all processes, one gets `consumed`."""

    def void_outstanding(
        self, *, thread_id: str, keep_interrupt_ids: Collection[str], at: str
    ) -> int:
        """Void the thread's other unvoided grants, consumed ones included. Returns how many."""

    def prune(self, *, before: str) -> int:
        """Delete the grants voided before a time, and no others. Returns how many."""
