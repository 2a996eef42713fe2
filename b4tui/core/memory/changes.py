"""Changes to memory: each is worked out on a draft with no lock held, then made all at once.

So a preview is the real action left unapplied, and an undo is the change reversed.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.rows import Row
from b4tui.core.memory.store import NotFoundError
from b4tui.core.text.json_text import JsonObject

T = TypeVar("T")

ATTEMPTS = 5


class ConflictError(B4Error):
    """A record is no longer as it was when a change was worked out. Nothing was written."""

    def __init__(self) -> None:
        super().__init__("That memory has just been changed by something else. Look at it again.")


@dataclass(frozen=True)
class Change:
    """Rows by id, before and after, with None for no row. `before` also has those only read."""

    before: Mapping[str, Row | None]
    after: Mapping[str, Row | None]
    found: Sequence[tuple[Lookup, frozenset[str]]] = field(default=(), compare=False)
    """The lookups that the change rests on, each with the ids that it found."""

    def to_json(self) -> JsonObject:
        return {
            id: [row and row.to_json() for row in (self.before[id], self.after[id])]
            for id in self.after
        }

    @classmethod
    def from_json(cls, pairs: JsonObject) -> Change:
        before, after = (
            {id: pair[side] and Row.from_json(pair[side]) for id, pair in pairs.items()}
            for side in (0, 1)
        )
        return cls(before, after)


@dataclass(frozen=True)
class Lookup:
    """A request for the records of one kind in one exact namespace."""

    namespace: str
    kind: str
    status: str | None = None
    key: str | None = None
    values: Collection[str] = field(default=())
    """A hint that only records whose `data[key]` is one of these matter. It may be ignored."""


@runtime_checkable
class TransactionalStore(Protocol):
    """The further methods of a `MemoryStore` that makes each change in one transaction."""

    def rows(self, ids: Collection[str]) -> dict[str, Row]:
        """Return the rows with these ids, exactly as stored, by id. Leave out unknown ids."""

    def find(self, lookup: Lookup) -> list[Record]:
        """Return every record that `lookup` selects, in any order."""

    def apply(self, change: Change) -> None:
        """Write all the rows of `change.after` or none, deleting those that are None.

        Raise `ConflictError`, and write nothing, unless the store still has `change.before`.
        A store that processes share does the same if a lookup of `change.found` finds other ids.
        """


class ChangeBasedStore(TransactionalStore):
    """A base class that gives a transactional store B4's four writing methods."""

    def put(self, record: Record, embedding: Embedding | None = None) -> None:
        commit(self, lambda draft: draft.put(record, embedding))

    def update(self, id: str, patch: Mapping[str, Any]) -> None:
        commit(self, lambda draft: draft.update(id, patch))

    def supersede(self, id: str, by_id: str) -> None:
        commit(self, lambda draft: draft.supersede(id, by_id))

    def delete(self, id: str) -> None:
        commit(self, lambda draft: draft.delete(id))


class Draft:
    """A store as it would be after some writes, none of which has been made yet."""

    def __init__(self, store: TransactionalStore) -> None:
        self.store = store
        self._read: dict[str, Row | None] = {}
        self._written: dict[str, Row | None] = {}
        self._found: list[tuple[Lookup, frozenset[str]]] = []

    @property
    def change(self) -> Change:
        after = {id: row for id, row in self._written.items() if row != self._read[id]}
        return Change(dict(self._read), after, tuple(self._found))

    def find(self, lookup: Lookup) -> list[Record]:
        """Look in the store, and make the change depend on no other record turning up."""
        records = self.store.find(lookup)
        self._found.append((lookup, frozenset(record.id for record in records)))
        return records

    def load(self, ids: Iterable[str]) -> None:
        """Read many rows in one go, ahead of their use."""
        if unread := [id for id in ids if id not in self._read]:
            self._read |= dict.fromkeys(unread) | self.store.rows(unread)

    def row(self, id: str) -> Row | None:
        self.load([id])
        return self._written.get(id, self._read[id])

    def get(self, id: str) -> Record | None:
        row = self.row(id)
        return row.record if row else None

    def require(self, id: str) -> Row:
        if row := self.row(id):
            return row
        raise NotFoundError(id)

    def rely_on(self, record: Record) -> None:
        """Make the change depend on a record that was found earlier being unchanged."""
        if self.get(record.id) != record:
            raise ConflictError

    def write(self, id: str, row: Row | None) -> None:
        self.load([id])
        self._written[id] = row

    def put(self, record: Record, embedding: Embedding | None = None) -> None:
        self.write(record.id, Row.of(record, embedding))

    def update(self, id: str, patch: Mapping[str, Any]) -> Record:
        """Set fields of a record. The columns that `patch` does not affect stay byte for byte."""
        row = self.require(id)
        record = replace(old := row.record, **patch)
        columns = zip(row, Row.of(old), Row.of(record), strict=True)
        self.write(id, Row._make(kept if was == now else now for kept, was, now in columns))
        return record

    def supersede(self, id: str, by_id: str) -> None:
        self.update(id, {"status": "superseded"})
        if (by := self.get(by_id)) and id not in by.supersedes:
            self.update(by_id, {"supersedes": (*by.supersedes, id)})

    def delete(self, id: str) -> None:
        self.write(id, None)


def commit(
    store: TransactionalStore,
    action: Callable[[Draft], T],
    apply: Callable[[Change, T], None] | None = None,
    attempts: int = ATTEMPTS,
) -> T:
    """Run `action` on a draft and apply it, or pass it to `apply`. A conflict starts it again."""
    for _ in range(attempts):
        draft = Draft(store)
        try:
            result = action(draft)
            change = draft.change
            if change.after and apply:
                apply(change, result)
            elif change.after:
                store.apply(change)
        except ConflictError:
            continue
        return result
    raise ConflictError
