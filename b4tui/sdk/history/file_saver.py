"""Threads' histories in a SQLite file, which shrinks when a thread is deleted."""

from __future__ import annotations

import sqlite3
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from b4tui.core.errors import StoreError
from b4tui.core.storage.sqlite import BUSY_TIMEOUT_S, Database, connect
from b4tui.sdk.history.linear_saver import LinearSaver

LOG_PAGES = 128
"""The write-ahead log is folded into the file at this size, which is half a megabyte."""

_KEY = "thread_id TEXT NOT NULL, checkpoint_ns TEXT NOT NULL, checkpoint_id TEXT NOT NULL"
_MIGRATIONS = (
    (
        f"""CREATE TABLE b4tui_checkpoints (
            {_KEY}, parent_id TEXT, metadata BLOB NOT NULL, checkpoint BLOB NOT NULL,
            PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
        )""",
        f"""CREATE TABLE b4tui_writes (
            {_KEY}, task_id TEXT NOT NULL, task_path TEXT NOT NULL, writes BLOB NOT NULL,
            PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id)
        ) WITHOUT ROWID""",
        """CREATE TABLE b4tui_parts (
            thread_id TEXT NOT NULL, digest BLOB NOT NULL, body BLOB NOT NULL,
            PRIMARY KEY (thread_id, digest)
        )""",
    ),
)


class FileSaver(LinearSaver):
    """Readers never wait. Writers take turns, each for as long as its new rows take."""

    old_tables = ("checkpoints", "writes")

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._idle: deque[sqlite3.Connection] = deque()
        self._write_lock = threading.Lock()  # SQLite's own lock is polled, with long sleeps.
        with self._explained():
            path.touch(mode=0o600)
        with Database(path, _MIGRATIONS).transaction() as connection:
            shrinks = connection.execute("PRAGMA auto_vacuum").fetchone()[0]
            self._has_old_tables = bool(
                connection.execute("PRAGMA table_info(checkpoints)").fetchall()
            )
        if not shrinks:
            # This needs room for a copy. The file works without it, and the next start tries again.
            with suppress(StoreError):
                with self._connection() as connection:
                    connection.executescript("PRAGMA auto_vacuum=FULL; VACUUM")
                self._free_space(0)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection, connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def _writing(self, thread_id: str) -> Iterator[sqlite3.Connection]:
        with self._write_lock, self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _old_saver(self, transaction: sqlite3.Connection) -> SqliteSaver | None:
        if not self._has_old_tables:
            return None
        saver = SqliteSaver(transaction, serde=self.serde)
        saver.is_setup = True  # Its setup would commit the transaction.
        return saver

    def _free_space(self, deleted_rows: int) -> None:
        """Empty the log, and so cut the file. If a reader is in the way, a later write does it."""
        with self._write_lock, self._connection() as connection:
            connection.executescript(
                "PRAGMA busy_timeout=100; PRAGMA wal_checkpoint(TRUNCATE); "
                f"PRAGMA busy_timeout={BUSY_TIMEOUT_S * 1000}"
            )

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._explained():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = connect(self._path, sqlite3.Connection)
                connection.executescript(
                    f"PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint={LOG_PAGES}; "
                    f"PRAGMA journal_size_limit={LOG_PAGES * 4096}"
                )
            try:
                yield connection
            finally:
                self._idle.append(connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot use {self._path}: {error}. Check its permissions and the free disk space, "
                "or restore it from a backup."
            ) from error
