"""A LangGraph saver that stores what a thread's checkpoints share once, and so can keep them all.

A checkpoint's row and a task's row refer to the thread's parts. A row and its new parts are written
in one transaction, and only the tables say which parts exist, so processes can share them.
"""

from __future__ import annotations

import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Protocol

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from b4tui.core.errors import StoreError
from b4tui.sdk.history.parts import (
    Joiner,
    Memo,
    Part,
    Reference,
    Splitter,
    digests_in,
    stored_parts,
)

TABLES = ("b4tui_checkpoints", "b4tui_writes", "b4tui_parts")
MAX_MEMOS = 256
MAX_MEMO_BYTES = 32 * 2**20
DIGESTS_PER_QUERY = 500
GROWING_CHANNEL = "__b4tui_growing_channel"
"""In `configurable`: a channel that holds a list of messages, none of which is changed in place.

Such a caller may get the very objects that it stored, so a long list costs only what is new in it.
"""

Row = Sequence[Any]
Writes = Sequence[tuple[str, Any]]


class Transaction(Protocol):
    """SQL that SQLite and Postgres both take, with `?` for a parameter."""

    def execute(self, sql: str, parameters: Sequence[Any], /) -> Iterable[Row]: ...

    def executemany(self, sql: str, rows: Sequence[Row], /) -> object: ...


class Place(NamedTuple):
    """The key of a checkpoint."""

    thread_id: str
    namespace: str
    checkpoint_id: str | None = None

    @classmethod
    def of(cls, config: RunnableConfig) -> Place:
        given = config["configurable"]
        namespace = given.get("checkpoint_ns", "")
        return cls(str(given["thread_id"]), namespace, get_checkpoint_id(config))

    @property
    def config(self) -> RunnableConfig:
        named = {"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {}
        thread = {"thread_id": self.thread_id, "checkpoint_ns": self.namespace}
        return {"configurable": thread | named}


class Heading(NamedTuple):
    """A checkpoint without its state."""

    place: Place
    parent_id: str | None
    metadata: CheckpointMetadata

    @classmethod
    def of(cls, found: CheckpointTuple) -> Heading:
        parent_id = get_checkpoint_id(found.parent_config) if found.parent_config else None
        return cls(Place.of(found.config), parent_id, found.metadata)


_AT = "thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_HEADINGS = (
    "SELECT thread_id, checkpoint_ns, checkpoint_id, parent_id, metadata FROM b4tui_checkpoints"
)


class LinearSaver(BaseCheckpointSaver[str], ABC):
    """Any thread may call it. A subclass gives it a database."""

    old_tables: ClassVar[Sequence[str]]
    """Those of LangGraph's own saver, which 0.1.0 used. A thread moves out when first read."""

    def __init__(self) -> None:
        super().__init__()
        self._memos = _Memos()

    @abstractmethod
    def _reading(self) -> AbstractContextManager[Transaction]:
        """One state of the tables."""

    @abstractmethod
    def _writing(self, thread_id: str) -> AbstractContextManager[Transaction]:
        """A transaction that keeps out the thread's other writers."""

    @abstractmethod
    def _old_saver(self, transaction: Any) -> BaseCheckpointSaver[Any] | None:
        """LangGraph's saver on this transaction, if its tables exist."""

    @abstractmethod
    def _free_space(self, deleted_rows: int) -> None: ...

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Versions sort after those of LangGraph's savers, and need not be unique."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}"

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        place, growing = Place.of(config), config["configurable"].get(GROWING_CHANNEL)
        found = self._get(place, growing)
        return self._get(place) if found is None and self._adopt(place.thread_id) else found

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        wanted = (filter or {}).items()
        headings = self.headings(config, before, None if wanted else limit)
        matching = (h for h in headings if all(h.metadata.get(k) == v for k, v in wanted))
        for heading in islice(matching, limit):
            if found := self._get(heading.place):
                yield found

    def headings(
        self,
        config: RunnableConfig | None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Sequence[Heading]:
        """What `list` would find, newest first."""
        given = (config or {}).get("configurable", {})
        if "thread_id" in given:
            self._adopt(str(given["thread_id"]))
        tests = {
            "thread_id =": given.get("thread_id"),
            "checkpoint_ns =": given.get("checkpoint_ns"),
            "checkpoint_id =": given.get("checkpoint_id"),
            "checkpoint_id <": before and get_checkpoint_id(before),
        }
        used = {f"{test} ?": str(value) for test, value in tests.items() if value is not None}
        sql = f"{_HEADINGS} WHERE {' AND '.join(used) or 'true'} ORDER BY checkpoint_id DESC"
        sql += "" if limit is None else f" LIMIT {limit:d}"
        with self._reading() as transaction:
            return [self._heading(row) for row in transaction.execute(sql, [*used.values()])]

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent = Place.of(config)
        place = parent._replace(checkpoint_id=checkpoint["id"])
        heading = Heading(place, parent.checkpoint_id, get_checkpoint_metadata(config, metadata))
        splitter = Splitter(self.serde, self._memos.get(place))
        growing = config["configurable"].get(GROWING_CHANNEL)
        values = {
            name: splitter.split_grown(value)
            if name == growing and value
            else splitter.split(value)
            for name, value in checkpoint["channel_values"].items()
        }
        with self._writing(place.thread_id) as transaction:
            self._store_checkpoint(transaction, heading, checkpoint, values)
        self._memos.put(place, splitter.seen)
        return place.config

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        place = Place.of(config)
        splitter = Splitter(self.serde, memo := self._memos.get(place))
        parts = [(channel, splitter.split(value)) for channel, value in writes]
        with self._writing(place.thread_id) as transaction:
            _store_writes(transaction, place, task_id, task_path, parts)
        memo.leaves.update(splitter.seen.leaves)

    def delete_thread(self, thread_id: str) -> None:
        thread = (str(thread_id),)
        with self._writing(*thread) as transaction:
            count = "SELECT count(*) FROM b4tui_checkpoints WHERE thread_id = ?"
            [(rows,)] = transaction.execute(count, thread)
            for table in (*TABLES, *(self.old_tables if self._old_saver(transaction) else ())):
                transaction.execute(f"DELETE FROM {table} WHERE thread_id = ?", thread)
        self._memos.forget(*thread)
        self._free_space(rows)

    def drop_checkpoints(self, places: Sequence[Place]) -> None:
        """Delete some of a thread's checkpoints, with their writes.

        This is not for a graph with a `DeltaChannel`, whose state is in those writes.
        """
        if places:
            with self._writing(places[0].thread_id) as transaction:
                for table in ("b4tui_checkpoints", "b4tui_writes"):
                    transaction.executemany(f"DELETE FROM {table} WHERE {_AT}", places)

    def copy_checkpoints(
        self, places: Sequence[Place], target_id: str, with_writes: Sequence[Place] = ()
    ) -> int:
        """Copy some of a thread's checkpoints into a new thread. Returns how many were there."""
        checkpoints, tasks = (f"SELECT * FROM {table} WHERE {_AT}" for table in TABLES[:2])
        with self._reading() as transaction:
            rows = [row for place in places for row in transaction.execute(checkpoints, place)]
            writes = [row for place in with_writes for row in transaction.execute(tasks, place)]
            references = [value for row in rows for value in _unpack(row[-1])[1].values()]
            references += [write[2] for row in writes for write in _unpack(row[-1])]
            bodies = _read_parts(transaction, places[0].thread_id, references) if rows else {}
        parts = [(target_id, digest, ormsgpack.packb(body)) for digest, body in bodies.items()]
        with self._writing(target_id) as transaction:
            had = {*map(itemgetter(0), _select_parts(transaction, "digest", target_id, [*bodies]))}
            _insert(transaction, "b4tui_parts", [part for part in parts if part[1] not in had])
            _insert(transaction, "b4tui_checkpoints", [(target_id, *row[1:]) for row in rows])
            _insert(transaction, "b4tui_writes", [(target_id, *row[1:]) for row in writes])
        return len(rows)

    def _get(self, place: Place, growing: str | None = None) -> CheckpointTuple | None:
        """The checkpoint, or the latest. A run goes on from that one, so its leaves are noted."""
        named = "AND checkpoint_id = ?" if place.checkpoint_id else ""
        query = (
            f"SELECT * FROM b4tui_checkpoints WHERE thread_id = ? AND checkpoint_ns = ? {named} "
            "ORDER BY checkpoint_id DESC LIMIT 1"
        )
        with self._reading() as transaction:
            if not (rows := [*transaction.execute(query, place if named else place[:2])]):
                return None
            heading, (frame, values) = self._heading(rows[0]), _unpack(rows[0][-1])
            tasks = f"SELECT task_path, task_id, writes FROM b4tui_writes WHERE {_AT}"
            writes = [
                (task_id, channel, reference)
                for _, task_id, packed in sorted(
                    map(tuple, transaction.execute(tasks, heading.place))
                )
                for _, channel, reference in _unpack(packed)
            ]
            # The row names the list by its content, so what another process stored cannot match.
            grown = self._memos.get(place).grown
            if grown and values.get(growing) == grown.part.reference:
                del values[growing]
            else:
                grown = None
            references = [*values.values(), *(write[2] for write in writes)]
            bodies = _read_parts(transaction, place.thread_id, references)
        seen = None if named else Memo(grown=grown)
        join = Joiner(self.serde, bodies, seen).join
        checkpoint = self.serde.loads_typed(tuple(frame))
        checkpoint["channel_values"] = {name: join(value) for name, value in values.items()}
        if grown:
            checkpoint["channel_values"][growing] = [*grown.items]
        pending = [(task_id, channel, join(value)) for task_id, channel, value in writes]
        if seen is not None:
            self._memos.put(place, seen)
        parent = place._replace(checkpoint_id=heading.parent_id)
        parent_config = parent.config if heading.parent_id else None
        return CheckpointTuple(
            heading.place.config, checkpoint, heading.metadata, parent_config, pending
        )

    def _heading(self, row: Row) -> Heading:
        metadata = self.serde.loads_typed(tuple(ormsgpack.unpackb(row[4])))
        return Heading(Place(*row[:3]), row[3], metadata)

    def _store_checkpoint(
        self,
        transaction: Transaction,
        heading: Heading,
        checkpoint: Checkpoint,
        values: Mapping[str, Part],
    ) -> None:
        _store_parts(transaction, heading.place.thread_id, values.values())
        frame = self.serde.dumps_typed({**checkpoint, "channel_values": {}})
        transaction.execute(
            "INSERT INTO b4tui_checkpoints VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id) "
            "DO UPDATE SET metadata = excluded.metadata, checkpoint = excluded.checkpoint",
            (
                *heading.place,
                heading.parent_id,
                ormsgpack.packb(self.serde.dumps_typed(heading.metadata)),
                _pack([frame, {name: part.reference for name, part in values.items()}]),
            ),
        )

    def _adopt(self, thread_id: str) -> bool:
        """Move a thread out of the old tables, whole or not at all. False if there are none."""
        with self._reading() as transaction:
            if self._old_saver(transaction) is None:
                return False
            query = "SELECT 1 FROM checkpoints WHERE thread_id = ? LIMIT 1"
            if not [*transaction.execute(query, (thread_id,))]:
                return True  # Another process may have moved it a moment ago.
        with self._writing(thread_id) as transaction:
            old = self._old_saver(transaction)
            for found in old.list({"configurable": {"thread_id": thread_id}}) if old else ():
                self._store_whole(transaction, found)
            for table in self.old_tables:
                transaction.execute(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))
        return True

    def _store_whole(self, transaction: Transaction, found: CheckpointTuple) -> None:
        heading, split = Heading.of(found), Splitter(self.serde, Memo()).split
        values = {name: split(v) for name, v in found.checkpoint["channel_values"].items()}
        self._store_checkpoint(transaction, heading, found.checkpoint, values)
        tasks: dict[str, Any] = {}
        for task_id, channel, value in found.pending_writes or ():
            tasks.setdefault(task_id, []).append((channel, split(value)))
        for number, (task_id, writes) in enumerate(tasks.items()):
            # The tasks' paths are not listed, and serve only to order them.
            _store_writes(transaction, heading.place, task_id, f"{number:08}", writes)


class _Memos:
    """The leaves of the latest checkpoint of each thread and namespace that was used lately."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._memos: dict[tuple[str, str], tuple[Memo, int]] = {}
        self._size = 0

    def get(self, place: Place) -> Memo:
        found = self._memos.get(place[:2])
        return found[0] if found else Memo()

    def put(self, place: Place, memo: Memo) -> None:
        size = memo.size
        with self._lock:
            self._drop(place[:2])
            while len(self._memos) >= MAX_MEMOS or self._size > MAX_MEMO_BYTES:
                self._drop(next(iter(self._memos)))
            self._memos[place[:2]] = memo, size
            self._size += size

    def forget(self, thread_id: str) -> None:
        with self._lock:
            for key in [key for key in self._memos if key[0] == thread_id]:
                self._drop(key)

    def _drop(self, key: tuple[str, str]) -> None:
        if key in self._memos:
            self._size -= self._memos.pop(key)[1]


def _store_writes(
    transaction: Transaction,
    place: Place,
    task_id: str,
    task_path: str,
    writes: Sequence[tuple[str, Part]],
) -> None:
    """Add to the task's row. As in LangGraph, only an error, interrupt or resume is replaced."""
    query = f"SELECT writes FROM b4tui_writes WHERE {_AT} AND task_id = ?"
    rows = transaction.execute(query, (*place, task_id))
    merged = {write[0]: write for (packed,) in rows for write in _unpack(packed)}
    for position, (channel, part) in enumerate(writes):
        index = WRITES_IDX_MAP.get(channel, position)
        if index < 0 or index not in merged:
            merged[index] = [index, channel, part.reference]
    _store_parts(transaction, place.thread_id, (part for _, part in writes))
    transaction.execute(
        "INSERT INTO b4tui_writes VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id, task_id) "
        "DO UPDATE SET writes = excluded.writes",
        (*place, task_id, task_path, _pack([merged[index] for index in sorted(merged)])),
    )


def _store_parts(transaction: Transaction, thread_id: str, parts: Iterable[Part]) -> None:
    """Store those that are new. A stored part's children are stored, so the search ends there."""
    new: dict[Any, Part] = {}
    while level := {p.reference: p for p in stored_parts(parts) if p.reference not in new}:
        for (digest,) in _select_parts(transaction, "digest", thread_id, [*level]):
            del level[digest]
        new |= level
        parts = [child for part in level.values() for child in part.children]
    _insert(transaction, "b4tui_parts", [(thread_id, key, part.body) for key, part in new.items()])


def _read_parts(
    transaction: Transaction, thread_id: str, references: Iterable[Reference]
) -> dict[bytes, Any]:
    bodies: dict[bytes, Any] = {}
    while wanted := {digest for digest in digests_in(references) if digest not in bodies}:
        rows = _select_parts(transaction, "digest, body", thread_id, [*wanted])
        level = {digest: ormsgpack.unpackb(body) for digest, body in rows}
        if len(level) < len(wanted):
            raise StoreError(
                f"Parts of the history of thread {thread_id} are missing from b4tui_parts. "
                "Restore them from a backup, or delete the thread."
            )
        bodies |= level
        references = level.values()
    return bodies


def _select_parts(
    transaction: Transaction, columns: str, thread_id: str, digests: Sequence[Any]
) -> Iterator[Row]:
    for start in range(0, len(digests), DIGESTS_PER_QUERY):
        batch = digests[start : start + DIGESTS_PER_QUERY]
        query = f"SELECT {columns} FROM b4tui_parts WHERE thread_id = ? AND digest IN "
        yield from transaction.execute(query + _placeholders(batch), (thread_id, *batch))


def _insert(transaction: Transaction, table: str, rows: Sequence[Row]) -> None:
    if rows:
        transaction.executemany(f"INSERT INTO {table} VALUES {_placeholders(rows[0])}", rows)


def _placeholders(values: Row) -> str:
    return f"({', '.join('?' * len(values))})"


def _pack(record: Any) -> bytes:
    return zlib.compress(ormsgpack.packb(record), 1)


def _unpack(packed: bytes) -> Any:
    return ormsgpack.unpackb(zlib.decompress(packed))
