"""The identity of a fact, which tells whether two facts are about the same thing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from b4tui.core.memory.b4_formats.javascript import stringify
from b4tui.core.memory.changes import Draft, Lookup, TransactionalStore
from b4tui.core.memory.records import Record, last_updated_first

DEFAULT_KEYS = ("subject", "predicate")

KeysOf = Callable[[str], Sequence[str]]
"""The identity keys of a namespace's route."""


class Identity(NamedTuple):
    namespace: str
    values: str


def missing_keys(record: Record, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if record.data.get(key) is None]


def identity_of(record: Record, keys: Sequence[str]) -> Identity:
    """A fact's identity. One that lacks a key matches only its own copy, and replaces no other."""
    if not keys or missing_keys(record, keys):
        return Identity(record.namespace, stringify(record.data or record.content))
    return Identity(record.namespace, stringify([record.data[key] for key in keys]))


def identity_label(record: Record, keys: Sequence[str]) -> str:
    values = (record.data.get(key) for key in keys)
    return " / ".join(value if isinstance(value, str) else stringify(value) for value in values)


class Facts:
    """The active facts that share an identity with any of `proposed`, however old they are."""

    def __init__(
        self, store: TransactionalStore | Draft, keys_of: KeysOf, proposed: Iterable[Record]
    ) -> None:
        self._keys_of = keys_of
        self._active: dict[Identity, list[Record]] = defaultdict(list)
        by_namespace: dict[str, list[Record]] = defaultdict(list)
        for record in proposed:
            if record.kind == "semantic":
                by_namespace[record.namespace].append(record)
        for namespace, records in by_namespace.items():
            for fact in store.find(_lookup(namespace, keys_of(namespace), records)):
                self.add(fact)

    def match(self, record: Record) -> Record | None:
        """The active fact that `record` would repeat or replace."""
        same = self.same_as(record) if record.kind == "semantic" else []
        return next(iter(last_updated_first(same)), None)

    def add(self, fact: Record) -> None:
        self.same_as(fact).append(fact)

    def remove(self, fact: Record) -> None:
        same = self.same_as(fact)
        same[:] = (other for other in same if other.id != fact.id)

    def same_as(self, record: Record) -> list[Record]:
        return self._active[identity_of(record, self._keys_of(record.namespace))]


def _lookup(namespace: str, keys: Sequence[str], records: Sequence[Record]) -> Lookup:
    for key in keys:
        if all(isinstance(record.data.get(key), str) for record in records):
            values = {record.data[key] for record in records}
            return Lookup(namespace, "semantic", "active", key, values)
    return Lookup(namespace, "semantic", "active")
