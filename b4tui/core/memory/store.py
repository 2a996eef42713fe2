"""What a memory store is: B4's `MemoryStore`, in snake case."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.text.json_text import JsonObject

PAGE_SIZE = 1_000
RECALL_LIMIT = 8


class NotFoundError(B4Error):
    def __init__(self, id: str) -> None:
        super().__init__(f"There is no memory {id}. Look for it with `b4tui memory search`.")


@dataclass(frozen=True)
class Search:
    """One namespace's records, ranked. `since` and `until` bound the event time."""

    namespace: str
    query: str = ""
    kind: str | None = None
    tags: tuple[str, ...] = ()
    """Any of them."""
    status: str = "active"
    limit: int = RECALL_LIMIT
    since: str | None = None
    until: str | None = None
    now: str | None = None
    """Hides what has expired, and is what recency is measured from."""
    embedding: Embedding | None = None
    """The query's, for hybrid ranking."""


@dataclass(frozen=True)
class Browse:
    """Records, last updated first. These are the fields that every release of B4 knows."""

    namespace_prefix: str = ""
    status: str | None = None
    kind: str | None = None
    source_type: str | None = None
    since: str | None = None
    until: str | None = None
    now: str | None = None
    limit: int = 50
    offset: int = 0


class Page(NamedTuple):
    records: list[Record]
    total: int


class Pruned(NamedTuple):
    deleted_expired: int
    deleted_over_cap: int


class MemoryStore(Protocol):
    """A store that also has the methods of `Ledger` makes each change in one transaction."""

    def put(self, record: Record, embedding: Embedding | None = None) -> None:
        """Replace the whole of any record with that id, embedding included."""

    def get(self, id: str) -> Record | None: ...

    def search(self, query: Search) -> list[Record]: ...

    def update(self, id: str, patch: Mapping[str, Any]) -> None:
        """Set fields of `Record`. The embedding stays, and `updated_at` moves only if given."""

    def supersede(self, id: str, by_id: str) -> None: ...

    def delete(self, id: str) -> None: ...

    def list_candidates(self, prefix: str = "") -> list[Record]:
        """Newest first."""

    def browse(self, query: Browse) -> Page: ...

    def stats(self, namespace_prefix: str = "") -> JsonObject:
        """`total`, `byStatus`, `byKind`, `byNamespace` and `bySourceType`."""

    def prune(self, now: str, namespace_prefix: str = "", cap: int | None = None) -> Pruned: ...


def browse_all(store: MemoryStore, query: Browse) -> Iterator[Record]:
    """Every page. A record that a write moves across a page's edge still comes only once."""
    seen: set[str] = set()
    offset = 0
    while True:
        records, total = store.browse(replace(query, limit=PAGE_SIZE, offset=offset))
        yield from (record for record in records if record.id not in seen)
        seen.update(record.id for record in records)
        offset += len(records)
        if not records or offset >= total:
            return
