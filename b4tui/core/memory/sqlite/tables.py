"""B4's `memory.sqlite`: its tables, and whole rows in and out of them."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.memory.records import Record
from b4tui.core.memory.rows import RECORD_COLUMNS, Row
from b4tui.core.memory.search.conditions import IN_LIST, Where, add_functions
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.json_text import dump_json

MIGRATIONS = (
    (
        """CREATE TABLE memories (
            id TEXT PRIMARY KEY, kind TEXT NOT NULL, namespace TEXT NOT NULL,
            content TEXT NOT NULL, data TEXT NOT NULL, source TEXT NOT NULL,
            confidence REAL NOT NULL, tags TEXT NOT NULL, status TEXT NOT NULL,
            supersedes TEXT, created_at TEXT NOT NULL, updated_at TEXT NOT NULL,
            effective_at TEXT, expires_at TEXT
        )""",
        """CREATE TABLE memory_tokens (
            memory_id TEXT NOT NULL REFERENCES memories(id) ON DELETE CASCADE, token TEXT NOT NULL
        )""",
        "CREATE INDEX idx_mem_ns_status_updated ON memories(namespace, status, updated_at DESC)",
        "CREATE INDEX idx_memtok_token ON memory_tokens(token)",
        "CREATE INDEX idx_memtok_mem ON memory_tokens(memory_id)",
    ),
    (
        "ALTER TABLE memories ADD COLUMN embedding BLOB",
        "ALTER TABLE memories ADD COLUMN embedding_model TEXT",
    ),
    ("CREATE INDEX idx_mem_ns_kind_effective ON memories(namespace, kind, effective_at DESC)",),
    ("CREATE INDEX idx_mem_updated_id ON memories(updated_at DESC, id ASC)",),
)

SELECT_RECORDS = f"SELECT {', '.join(RECORD_COLUMNS)} FROM memories"

_LULL_S = 0.005
_MAX_LULL_WAITS = 400


class MemoryDatabase(Database):
    """The file. A new one gets B4's latest tables, and an existing one keeps its version."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, MIGRATIONS)

    @classmethod
    def of_app(cls, app: App) -> MemoryDatabase:
        return cls(app.state_dir / "memory.sqlite")

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """One state of the file, for any number of reads. It holds up no writer."""
        if self.path.exists():
            with self._connect() as connection:
                connection.row_factory = None
                add_functions(connection)
                connection.execute("BEGIN")
                if self._version(connection):
                    yield connection
                    return
        with closing(scratch_database()) as connection:
            yield connection

    @contextmanager
    def writer(self) -> Iterator[sqlite3.Connection]:
        """A connection that holds no lock yet, to a file that has its tables."""
        with self._connect() as connection:
            if self._version(connection) == 0:
                with self.transaction():
                    pass
            yield connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        if self._version(connection) == 0:
            super()._migrate(connection)


def scratch_database(records: Iterable[Record] = ()) -> sqlite3.Connection:
    """B4's tables in memory, so that the same SQL can serve records from any store."""
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    add_functions(connection)
    for statements in MIGRATIONS:
        for statement in statements:
            connection.execute(statement)
    insert_rows(connection, [Row.of(record)._replace(tokens=()) for record in records])
    return connection


def wait_for_lull(connection: sqlite3.Connection) -> None:
    """Wait, for two seconds at most, until nobody is writing.

    B4 stores a record in many statements, and fails if it finds the file locked between two.
    """
    for _ in range(_MAX_LULL_WAITS):
        before = data_version(connection)
        time.sleep(_LULL_S)
        if data_version(connection) == before:
            return


def data_version(connection: sqlite3.Connection) -> int:
    """A number that moves whenever another connection commits."""
    version: int = connection.execute("PRAGMA data_version").fetchone()[0]
    return version


def has_embeddings(connection: sqlite3.Connection) -> bool:
    """Whether the file is past version 1, which has no columns for them."""
    return any(
        column[1] == "embedding" for column in connection.execute("PRAGMA table_info(memories)")
    )


def stored_columns(connection: sqlite3.Connection) -> tuple[str, ...]:
    return Row._fields[:-1] if has_embeddings(connection) else RECORD_COLUMNS


def count_records(connection: sqlite3.Connection, condition: Where) -> int:
    rows = connection.execute(f"SELECT count(*) FROM memories WHERE {condition.sql}", condition[1])
    return int(rows.fetchone()[0])


def read_records(
    connection: sqlite3.Connection, condition: Where, order: str = ""
) -> Iterator[Record]:
    rows = connection.execute(f"{SELECT_RECORDS} WHERE {condition.sql} {order}", condition[1])
    return (Row(*row).record for row in rows)


def read_rows(connection: sqlite3.Connection, ids: Iterable[str]) -> dict[str, Row]:
    wanted = (dump_json(list(ids)),)
    tokens: dict[str, list[str]] = {}
    for id, token in connection.execute(
        f"SELECT memory_id, token FROM memory_tokens WHERE memory_id {IN_LIST}", wanted
    ):
        tokens.setdefault(id, []).append(token)
    columns = ", ".join(stored_columns(connection))
    return {
        row[0]: Row(*row)._replace(tokens=tuple(sorted(tokens.get(row[0], ()))))
        for row in connection.execute(f"SELECT {columns} FROM memories WHERE id {IN_LIST}", wanted)
    }


def insert_rows(connection: sqlite3.Connection, rows: Sequence[Row]) -> None:
    columns = stored_columns(connection)
    connection.executemany(
        f"INSERT INTO memories ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
        (row[: len(columns)] for row in rows),
    )
    connection.executemany(
        "INSERT INTO memory_tokens (memory_id, token) VALUES (?, ?)",
        ((row.id, token) for row in rows for token in row.tokens),
    )
