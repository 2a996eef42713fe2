"""An app's approval grants, from `.b4/interrupt-grants.sqlite` or its custom store."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from b4tui.console.stores.custom_store import CustomStore
from b4tui.console.stores.stored_threads import StoredThreads
from b4tui.core.approvals.grants import JSON_FIELDS, Grant

# A custom store lists grants only by thread, so those of this many latest threads are shown.
CUSTOM_THREADS = 100


class StoredGrants(Protocol):
    """The grants as they can be read and pruned with no runtime. Every call blocks."""

    def list_recent(self, limit: int | None = None) -> list[Grant]:
        """The grants, newest first."""

    def count_prunable(self, *, before: str) -> int | None:
        """How many grants `prune` would delete, or None if the store cannot count."""

    def prune(self, *, before: str) -> int:
        """Delete the grants voided before a time, and return their number."""


@dataclass(frozen=True)
class CustomGrants:
    store: CustomStore
    threads: StoredThreads

    def list_recent(self, limit: int | None = None) -> list[Grant]:
        grants = [
            Grant(token_hash="", **{field: row.get(name) for name, field in JSON_FIELDS.items()})
            for thread in self.threads.rows(CUSTOM_THREADS)
            for row in self.store.call("listForThread", thread.thread_id)
        ]
        return sorted(grants, key=lambda grant: grant.issued_at, reverse=True)[:limit]

    def count_prunable(self, *, before: str) -> None:
        return None

    def prune(self, *, before: str) -> int:
        return int(self.store.call("prune", {"before": before}))
