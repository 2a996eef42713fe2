"""The protocol of a memory store, which is B4's `MemoryStore` in snake case, and its queries."""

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
    """A ranked search of one namespace. `since` (inclusive) and `until` bound the event time."""

    namespace: str
    query: str = ""
    kind: str | None = None
    tags: tuple[str, ...] = ()
    """A record must have one of these tags, if there are any."""
    status: str = "active"
    limit: int = RECALL_LIMIT
    since: str | None = None
    until: str | None = None
    now: str | None = None
    """The time that expiry is judged at, and recency measured from."""
    embedding: Embedding | None = None
    """The query's embedding, for hybrid ranking."""


@dataclass(frozen=True)
class Browse:
    """A page of records, last updated first. Its filters are those of every release of B4."""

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
    """`memory.store`. If it is also a `TransactionalStore`, each change is one transaction.

    A prefix is matched letter for letter against the start of a namespace, and "" matches all.
    """

    def put(self, record: Record, embedding: Embedding | None = None) -> None:
        """Store a record. It replaces the whole of any with that id, embedding included."""

    def get(self, id: str) -> Record | None:
        """Return the record with this id, whatever its status or expiry, or None."""

    def search(self, query: Search) -> list[Record]:
        """Return the records that `query` finds, best first, or newest first if it has no text."""

    def update(self, id: str, patch: Mapping[str, Any]) -> None:
        """Set the fields of `Record` that `patch` names. Raise for an unknown id.

        The embedding stays, and `updated_at` changes only if `patch` has it.
        """

    def supersede(self, id: str, by_id: str) -> None:
        """Give `id` the status `superseded`, and add it, once, to the `supersedes` of `by_id`."""

    def delete(self, id: str) -> None:
        """Delete a record of any status. An unknown id is no error."""

    def list_candidates(self, prefix: str = "") -> list[Record]:
        """Return the records with the status `candidate` under `prefix`, newest first."""

    def browse(self, query: Browse) -> Page:
        """Return one page of the records that `query` selects, and their number on all pages."""

    def stats(self, namespace_prefix: str = "") -> JsonObject:
        """Count the records under a prefix.

        Return their `total`, and a dict of counts for each of `byStatus`, `byKind`, `byNamespace`
        and `bySourceType`.
        """

    def prune(self, now: str, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        """Delete what has expired by `now` under a prefix, and return how many records went.

        With a `cap`, also delete each namespace's oldest episodes beyond that number.
        """


def browse_all(store: MemoryStore, query: Browse) -> Iterator[Record]:
    """The records of every page. One that a write moves across a page's edge comes only once."""
    seen: set[str] = set()
    offset = 0
    while True:
        records, total = store.browse(replace(query, limit=PAGE_SIZE, offset=offset))
        yield from (record for record in records if record.id not in seen)
        seen.update(record.id for record in records)
        offset += len(records)
        if not records or offset >= total:
            return
