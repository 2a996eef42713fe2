"""One way to use a SQLite file: short connections, and errors that name the file."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.errors import StoreError

BUSY_TIMEOUT_S = 5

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


@dataclass(frozen=True)
class Database:
    """A file versioned in B4's way: a row in `schema_version` for each migration applied.

    A connection lasts for one operation, so any thread may call and a replaced file is noticed.
    """

    path: Path
    migrations: Sequence[Sequence[str]]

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
            self._version(connection)  # A newer file is refused before anything changes it.
            use_write_ahead_log(connection)
            connection.execute("PRAGMA foreign_keys=ON")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                self._migrate(connection)
                yield connection

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Hold an idle connection open, since closing the last one syncs the log to disk."""
        with self.transaction():
            pass
        with self._connect() as idle:
            self._version(idle)
            yield

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with store_errors(self.path):
            # SQLite makes files beside a database even to read it, unless told that none can write.
            frozen = (
                not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
            )
            uri = f"{self.path.absolute().as_uri()}?immutable={int(frozen)}"
            connection = sqlite3.connect(
                uri, timeout=BUSY_TIMEOUT_S, isolation_level=None, uri=True
            )
            with closing(connection):
                connection.row_factory = sqlite3.Row
                yield connection

    def _version(self, connection: sqlite3.Connection) -> int:
        if not connection.execute("PRAGMA table_info(schema_version)").fetchall():
            return 0
        version: int = connection.execute("SELECT max(version) FROM schema_version").fetchone()[0]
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
