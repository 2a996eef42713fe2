"""The app's LangGraph store: LangGraph's own SQLite store, opened at its first use."""

from __future__ import annotations

import asyncio
import inspect
import math
import sqlite3
import threading
import time
from array import array
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from langgraph.store.base import BaseStore, Op, Result

from b4tui.core.app.folder import App
from b4tui.core.memory.store_items import store_file
from b4tui.core.storage.files import PRIVATE
from b4tui.core.storage.sqlite import connect, store_errors, use_write_ahead_log

if TYPE_CHECKING:
    from langgraph.store.sqlite import SqliteStore


class LangGraphStore(BaseStore):
    """Serves synchronous and asynchronous calls from any thread, as neither SQLite store does."""

    supports_ttl = True

    def __init__(self, app: App, index: Any = None, ttl: Any = None) -> None:
        self.ttl_config = ttl
        self.before_use: Callable[[], None] = lambda: None
        """Raises if the file must not be used. It may block."""
        self._app = app
        self._index = index
        self._lock = threading.Lock()
        self._opened: SqliteStore | None = None
        self._sweep_at = 0.0

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        self.before_use()
        with store_errors(store_file(self._app)):
            with self._lock:
                store = self._opened = self._opened or self._open()
            minutes = (self.ttl_config or {}).get("sweep_interval_minutes")
            if minutes and time.monotonic() >= self._sweep_at:
                self._sweep_at = time.monotonic() + minutes * 60
                store.sweep_ttl()
            return store.batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _open(self) -> SqliteStore:
        from langgraph.store.sqlite import SqliteStore  # slow to import

        index = self._index and self._index | {
            "embed": _blocking(self._index["embed"]),
            "text_fields": self._index.get("fields"),  # This store's name for them.
        }
        self._app.make_state_dirs()
        store_file(self._app).touch(PRIVATE)  # It holds what the threads do.
        connection = connect(store_file(self._app), _Connection)
        use_write_ahead_log(connection)
        connection.execute("PRAGMA foreign_keys=ON")  # Or an item's old vectors outlive it.
        store = SqliteStore(connection, index=index, ttl=self.ttl_config)
        store.setup()
        return store


class _Connection(sqlite3.Connection):
    """Stands in for the sqlite-vec extension, which pyenv's and macOS's Pythons cannot load."""

    def enable_load_extension(self, enable: bool, /) -> None:
        """Nothing is loaded."""

    def load_extension(self, name: str, /) -> None:
        self.create_function("vec_distance_cosine", 2, _cosine_distance, deterministic=True)


def _cosine_distance(first: bytes, second: bytes) -> float:
    """By the law of cosines, whose terms the standard library computes in C."""
    a, b = tuple(array("f", first)), tuple(array("f", second))
    length_a, length_b = math.hypot(*a), math.hypot(*b)
    if len(a) != len(b) or not length_a * length_b:  # Such as an earlier embedder's vector.
        return 1.0
    return 1 - (length_a**2 + length_b**2 - math.dist(a, b) ** 2) / (2 * length_a * length_b)


def _blocking(embed: Any) -> Any:
    """An embedder that the store can call. An async one gets a loop, for its clients to keep."""
    if not inspect.iscoroutinefunction(embed):
        return embed
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="store-embedder", daemon=True).start()
    return lambda texts: asyncio.run_coroutine_threadsafe(embed(texts), loop).result()
