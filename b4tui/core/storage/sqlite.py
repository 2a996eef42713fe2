"""One way to use a SQLite file: short connections, and errors that name the file."""

from __future__ import annotations

import os
import sqlite3
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from b4tui.core.errors import StoreError

BUSY_TIMEOUT_S = 5
MAX_IDLE = 8

C = TypeVar("C", bound=sqlite3.Connection)

_VERSION = "SELECT max(version) FROM schema_version"
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program is holding it; try again when that has finished.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or move it away to start afresh.",
    sqlite3.SQLITE_NOTADB: "Restore it from a backup, or move it away to start afresh.",
}


@contextmanager
def store_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file and the next step."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        advice = _ADVICE.get(
            getattr(error, "sqlite_errorcode", 0) & 0xFF,
            "Check its permissions and the free disk space.",
        )
        raise StoreError(f"Cannot use {path}: {error}. {advice}") from error


def connect(path: Path | str, factory: type[C], *, uri: bool = False) -> C:
    """A connection in autocommit that waits for locks, and that may pass between threads."""
    return sqlite3.connect(
        path,
        timeout=BUSY_TIMEOUT_S,
        isolation_level=None,
        check_same_thread=False,
        factory=factory,
        uri=uri,
    )


def use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Switch to WAL, with retries: two writers can race, and the busy timeout does not apply."""
    connection.execute("PRAGMA synchronous=NORMAL")
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class _Connection(sqlite3.Connection):
    file: tuple[int, int] | None = None
    """The device and inode of the file that it has open."""
    can_write = False


@dataclass(frozen=True)
class Database:
    """A file versioned in B4's way: a row in `schema_version` for each migration applied.

    A connection lasts for one operation, so any thread may call and a replaced file is noticed.
    While the file is `in_use`, connections are kept for as long as it is the same file.
    """

    path: Path
    migrations: Sequence[Sequence[str]]
    _pools: list[deque[_Connection]] = field(default_factory=list, compare=False, repr=False)
    """The idle connections, while the file is `in_use`."""

    def read(
        self, sql: str, parameters: Sequence[object] = (), *, since: int = 1
    ) -> list[sqlite3.Row]:
        """The rows of a query. A file that does not exist has none, and is not created.

        A read does not migrate, so `since` names the version that added the table.
        """
        if not self.path.exists():
            return []
        with self._connect() as connection:
            if self._version(connection) < since:
                return []
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Write, creating or migrating the file first. Keep it short: B4 waits for no lock."""
        with self._connect() as connection:
            if not connection.can_write:
                self._version(connection)  # A newer file is refused before anything changes it.
                use_write_ahead_log(connection)
                connection.execute("PRAGMA foreign_keys=ON")
                connection.can_write = True
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                self._migrate(connection)
                yield connection

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep connections open. Opening one is slow, and closing the last syncs the log."""
        with self.transaction():
            pass
        self._pools.append(idle := deque[_Connection]())
        try:
            with self._connect() as first:
                self._version(first)
            yield
        finally:
            self._pools.pop()
            while idle:
                idle.pop().close()

    @contextmanager
    def _connect(self) -> Iterator[_Connection]:
        with store_errors(self.path), ExitStack() as stack:
            connection = stack.enter_context(closing(self._idle_connection() or self._open()))
            yield connection
            for idle in self._pools[:1]:
                if len(idle) < MAX_IDLE:
                    stack.pop_all()
                    idle.append(connection)

    def _idle_connection(self) -> _Connection | None:
        with suppress(IndexError):
            while connection := self._pools[0].pop():
                if connection.file and connection.file == self._file():
                    return connection
                connection.close()
        return None

    def _open(self) -> _Connection:
        # SQLite makes files beside a database even to read it, unless told that none can write.
        frozen = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        uri = f"{self.path.absolute().as_uri()}?immutable={int(frozen)}"
        file = None if frozen else self._file()
        connection = connect(uri, _Connection, uri=True)
        connection.file, connection.row_factory = file, sqlite3.Row
        return connection

    def _file(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_dev, status.st_ino
        return None

    def _version(self, connection: sqlite3.Connection) -> int:
        try:
            version: int = connection.execute(_VERSION).fetchall()[0][0]
        except sqlite3.OperationalError:
            if connection.execute("PRAGMA table_info(schema_version)").fetchall():
                raise
            return 0
        if version and version > len(self.migrations):
            raise StoreError(
                f"{self.path} has format {version}, and this b4tui knows up to "
                f"{len(self.migrations)}. Upgrade b4tui."
            )
        return version or 0

    def _migrate(self, connection: sqlite3.Connection) -> None:
        applied = self._version(connection)
        for version, statements in enumerate(self.migrations[applied:], applied + 1):
            connection.execute(
                "CREATE TABLE IF NOT EXISTS schema_version (version INTEGER PRIMARY KEY)"
            )
            for statement in statements:
                connection.execute(statement)
            connection.execute("INSERT INTO schema_version VALUES (?)", (version,))
