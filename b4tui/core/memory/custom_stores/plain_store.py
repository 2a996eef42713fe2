"""Making changes on a store that has only B4's methods."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields

from b4tui.core.memory.changes import Change, ConflictError, Lookup, TransactionalStore
from b4tui.core.memory.records import Record
from b4tui.core.memory.rows import RECORD_COLUMNS, Row
from b4tui.core.memory.store import Browse, MemoryStore, browse_all


def transactional(store: MemoryStore) -> TransactionalStore:
    return store if isinstance(store, TransactionalStore) else PlainStoreAdapter(store)


class PlainStoreAdapter:
    """A `TransactionalStore` over B4's methods. It is not atomic, and cannot read embeddings."""

    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    def rows(self, ids: Collection[str]) -> dict[str, Row]:
        return {record.id: Row.of(record) for record in map(self._store.get, ids) if record}

    def find(self, lookup: Lookup) -> list[Record]:
        found = browse_all(self._store, Browse(lookup.namespace, lookup.status, lookup.kind))
        return [record for record in found if record.namespace == lookup.namespace]

    def apply(self, change: Change) -> None:
        current = self.rows(change.before)
        if any(_columns(current.get(id)) != _columns(row) for id, row in change.before.items()):
            raise ConflictError
        # Activations first and deletions last: cut short, this leaves a fact twice, never lost.
        written = (row for row in change.after.values() if row)
        for row in sorted(written, key=lambda row: row.status != "active"):
            self._write(current.get(row.id), row)
        for id in (id for id, row in change.after.items() if row is None):
            self._store.delete(id)

    def _write(self, old: Row | None, new: Row) -> None:
        record = new.record
        if old is None or new.embedded or old.content != new.content:
            self._store.put(record, new.embedded)
            return
        # Unlike `put`, `update` keeps the embedding.
        was, names = old.record, (field.name for field in fields(record))
        patch = {n: getattr(record, n) for n in names if getattr(record, n) != getattr(was, n)}
        self._store.update(
            record.id, patch | ({"data": record.data} if old.data != new.data else {})
        )


def _columns(row: Row | None) -> tuple[object, ...] | None:
    return row and row[: len(RECORD_COLUMNS)]
