"""Where records are read from: the app's file, or a copy of its custom store."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from b4tui.console.stores import Stores
from b4tui.core.app.folder import App
from b4tui.core.memory.changes import TransactionalStore
from b4tui.core.memory.custom_stores.json_store import JsonStore, JsonTransactionalStore
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.sqlite.tables import data_version, scratch_database
from b4tui.core.memory.store import Browse, MemoryStore, browse_all


class Origin(Protocol):
    poll_s: float

    @property
    def store(self) -> MemoryStore: ...

    @property
    def limits(self) -> str:
        """What cannot be done here, in words."""

    def version(self) -> object:
        """A value that is cheap to get, and changes whenever the records do."""

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]: ...

    def invalidate(self) -> None:
        """Drop any copy of the records, after a write of our own."""


class FileOrigin:
    poll_s = 0.25
    limits = ""

    def __init__(self, app: App, settings: Settings) -> None:
        self.store = SqliteMemoryStore(app, settings, write_last=True)
        self._watched: tuple[int, sqlite3.Connection] | None = None
        self._lock = threading.Lock()

    def version(self) -> object:
        path = self.store.database.path
        with self._lock:
            try:
                inode = path.stat().st_ino
                if self._watched is None or self._watched[0] != inode:
                    self._watched = inode, sqlite3.connect(path, check_same_thread=False)
                return inode, data_version(self._watched[1])
            except (OSError, sqlite3.Error):
                # The next read says what is wrong, if anything is.
                self._watched = None
                return None

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.store.database.snapshot()

    def invalidate(self) -> None:
        pass


class CustomOrigin:
    """A custom store, read through a copy that is renewed when its counts or last page change."""

    poll_s = 2.0

    def __init__(self, store: MemoryStore) -> None:
        self.store = store
        self.limits = "This app has a custom store, which gives no scores."
        if not isinstance(store, TransactionalStore):
            self.limits += " It has no transactions, and an undo cannot bring back an embedding."
        self._version: object = None
        self._copy: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def version(self) -> object:
        version = self.store.stats(), self.store.browse(Browse())
        with self._lock:
            if version != self._version:
                self._version, self._copy = version, None
        return version

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._copy is None:
                self._copy = scratch_database(browse_all(self.store, Browse()))
            yield self._copy

    def invalidate(self) -> None:
        with self._lock:
            self._copy = None


def origin_of(stores: Stores, settings: Settings) -> Origin:
    if (custom := stores.custom("memory")) is None:
        return FileOrigin(stores.app, settings)
    transacts = stores.app.traits.memory_transactions and all(
        map(custom.has, JsonTransactionalStore.METHODS)
    )
    return CustomOrigin((JsonTransactionalStore if transacts else JsonStore)(custom.call))
