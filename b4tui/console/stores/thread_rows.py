"""An app's threads, from its file or its custom store. Every function blocks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from b4tui.console.stores.app_stores import Stores
from b4tui.core.approvals.node_checkpoints import parked_prompts
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import StoreError
from b4tui.core.threads.lost_runs import as_reported, has_lost_its_runner
from b4tui.core.threads.thread_store import SqliteThreadStore, Thread
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock


def list_threads(stores: Stores, limit: int | None = None) -> list[Thread]:
    """Newest update first."""
    if custom := stores.custom("threads"):
        threads = _from_json(custom.call("listThreads"))[:limit]
    else:
        store = SqliteThreadStore(stores.app)
        threads = store.list_threads(limit)
        # B4 keeps the file open, and SQLite removes the log when the last connection closes.
        if stores.app.kind == "node" and not Path(f"{store.database.path}-wal").exists():
            threads = [as_reported(t, cut_short=t.status == "busy") for t in threads]
    return _with_parked_routes(stores, without_dead_runs(stores, threads))


def parked_in(stores: Stores, thread_ids: Sequence[str]) -> dict[str, list[ApprovalRequest]]:
    """The prompts that a Node app's file of checkpoints holds, unless that file is stale."""
    if stores.app.kind != "node" or not thread_ids or stores.custom("checkpoints"):
        return {}
    return parked_prompts(stores.app, thread_ids)


def without_dead_runs(stores: Stores, threads: list[Thread]) -> list[Thread]:
    """A runtime that dies leaves its threads `busy`. Here they are marked as cut short."""
    if stores.app.kind == "python":
        return [as_reported(t, cut_short=has_lost_its_runner(t)) for t in threads]
    # B4 does not say which server has a run, and others may share a custom store.
    if all(thread.status != "busy" for thread in threads) or stores.custom("threads"):
        return threads
    posting = OwnershipLock(stores.app).read()
    started_at = posting.started_at if posting else ""
    return [
        as_reported(t, cut_short=t.status == "busy" and t.updated_at < started_at) for t in threads
    ]


def _with_parked_routes(stores: Stores, threads: list[Thread]) -> list[Thread]:
    """Mark a thread that waits as later releases of B4 do."""
    unknown = [
        t.thread_id for t in threads if t.status != "busy" and "parked_route" not in t.metadata
    ]
    parked: dict[str, list[ApprovalRequest]] = {}
    with suppress(StoreError):  # The list is still right, and opening a thread reports it.
        parked = parked_in(stores, unknown)
    return [
        replace(t, metadata=t.metadata | {"parked_route": t.route}) if t.thread_id in parked else t
        for t in threads
    ]


def _from_json(listed: Any) -> list[Thread]:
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
    return sorted(threads, key=lambda thread: thread.updated_at, reverse=True)
