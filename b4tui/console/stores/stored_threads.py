"""An app's threads, from `.b4/threads.sqlite` or its custom store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from b4tui.console.stores.custom_store import CustomStore
from b4tui.core.app.folder import App
from b4tui.core.approvals.node_checkpoints import parked_requests
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import StoreError
from b4tui.core.threads.lost_runs import as_reported, has_lost_its_runner
from b4tui.core.threads.thread_store import SqliteThreadStore, Thread
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock


@dataclass(frozen=True)
class StoredThreads(ABC):
    """The threads as they can be read with no runtime. Every call blocks."""

    app: App
    checkpoints_in_file: bool

    @abstractmethod
    def rows(self, limit: int | None) -> list[Thread]:
        """The store's own rows, newest update first."""

    def newest(self, limit: int | None = None) -> list[Thread]:
        """The latest threads, with those that wait marked as later releases of B4 mark them."""
        threads = self.without_dead_runs(self.rows(limit))
        unknown = [t for t in threads if t.status != "busy" and "parked_route" not in t.metadata]
        parked = {}
        with suppress(StoreError):  # The list is still right, and opening a thread reports it.
            parked = self.parked([thread.thread_id for thread in unknown])
        return [
            replace(t, metadata=t.metadata | {"parked_route": t.route})
            if t.thread_id in parked
            else t
            for t in threads
        ]

    def parked(self, thread_ids: Sequence[str]) -> dict[str, list[ApprovalRequest]]:
        """The waiting requests in B4's file of checkpoints, for a runtime that lists none."""
        if self.app.traits.tracks_threads or not (thread_ids and self.checkpoints_in_file):
            return {}
        return parked_requests(self.app, thread_ids)

    def without_dead_runs(self, threads: list[Thread]) -> list[Thread]:
        """The threads, with those that a dead runtime left `busy` marked as cut short."""
        if self.app.traits.tracks_threads:
            return [as_reported(t, cut_short=has_lost_its_runner(t)) for t in threads]
        return threads  # B4 does not say which server has a run, and several may share a store.


class FileThreads(StoredThreads):
    def rows(self, limit: int | None) -> list[Thread]:
        store = SqliteThreadStore(self.app)
        threads = store.list_threads(limit)
        # B4 keeps the file open, and SQLite removes the log when the last connection closes.
        if self.app.traits.tracks_threads or Path(f"{store.database.path}-wal").exists():
            return threads
        return [as_reported(t, cut_short=t.status == "busy") for t in threads]

    def without_dead_runs(self, threads: list[Thread]) -> list[Thread]:
        """Mark dead runs. One server uses the file, so a run from before its start is dead."""
        if self.app.traits.tracks_threads or all(t.status != "busy" for t in threads):
            return super().without_dead_runs(threads)
        posting = OwnershipLock(self.app).read()
        start = posting.started_at if posting else ""
        return [
            as_reported(t, cut_short=t.status == "busy" and t.updated_at < start) for t in threads
        ]


@dataclass(frozen=True)
class CustomThreads(StoredThreads):
    store: CustomStore

    def rows(self, limit: int | None) -> list[Thread]:
        listed = self.store.call("listThreads")
        try:
            threads = [
                Thread(
                    str(row["thread_id"]),
                    str(row["created_at"]),
                    str(row["updated_at"]),
                    dict(row.get("metadata") or {}),
                    str(row["status"]),
                )
                for row in listed
            ]
        except (TypeError, KeyError, ValueError, AttributeError) as error:
            raise StoreError(
                "The app's threads store did not return a list of threads, each with "
                "thread_id, created_at, updated_at, metadata and status."
            ) from error
        return sorted(threads, key=lambda thread: thread.updated_at, reverse=True)[:limit]
