"""Threads' histories in Postgres."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.postgres import PostgresSaver

from b4tui.sdk.history.linear_saver import TABLES, LinearSaver, Row
from b4tui.sdk.postgres.database import PostgresDatabase, Schema, take_lock
from b4tui.sdk.postgres.pool import Connection, Pool

VACUUM_SHARE = 0.1
"""A delete of this share of the checkpoints vacuums at once. Less is left to autovacuum."""

_KEY = """
    thread_id text COLLATE "C", checkpoint_ns text COLLATE "C", checkpoint_id text COLLATE "C"
"""
_SCHEMA = Schema(
    "b4tui_checkpoints_migrations",
    [
        f"""
        CREATE TABLE b4tui_checkpoints (
            {_KEY}, parent_id text, metadata bytea NOT NULL, checkpoint bytea NOT NULL,
            PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
        );
        CREATE TABLE b4tui_writes (
            {_KEY}, task_id text, task_path text NOT NULL, writes bytea NOT NULL,
            PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id)
        );
        CREATE TABLE b4tui_parts (
            thread_id text COLLATE "C", digest bytea, body bytea NOT NULL,
            PRIMARY KEY (thread_id, digest)
        )
        """
    ],
)
_OLD_TABLES_EXIST = """
    SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'checkpoint_blobs'
"""


@dataclass(frozen=True)
class _Transaction:
    connection: Connection

    def execute(self, sql: str, parameters: Sequence[Any]) -> Sequence[Row]:
        cursor = self.connection.execute(sql.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else ()

    def executemany(self, sql: str, rows: Sequence[Row]) -> None:
        self.connection.cursor().executemany(sql.replace("?", "%s"), rows)


class PostgresCheckpointer(LinearSaver):
    """A `checkpointer` that stores what a thread's steps share only once."""

    old_tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool = pool
        self._database = PostgresDatabase(pool, _SCHEMA)
        self._has_old_tables: bool | None = None

    @contextmanager
    def _reading(self) -> Iterator[_Transaction]:
        with self._database.snapshot() as connection:
            yield _Transaction(connection)

    @contextmanager
    def _writing(self, thread_id: str) -> Iterator[_Transaction]:
        with self._database.transaction() as connection:
            take_lock(connection, f"history {thread_id!a}")
            yield _Transaction(connection)

    def _old_saver(self, transaction: _Transaction) -> PostgresSaver | None:
        connection = transaction.connection
        if self._has_old_tables is None:
            self._has_old_tables = bool(connection.execute(_OLD_TABLES_EXIST).rowcount)
        return PostgresSaver(connection, serde=self.serde) if self._has_old_tables else None

    def _free_space(self, deleted_rows: int) -> None:
        """A vacuum reads whole indexes, so it is worth its time only after a large delete."""
        estimate = "SELECT reltuples FROM pg_class WHERE oid = 'b4tui_checkpoints'::regclass"
        with self._database.connection() as connection:
            [(rows,)] = connection.execute(estimate)
            if deleted_rows > max(rows, 0) * VACUUM_SHARE:
                connection.execute(f"VACUUM (SKIP_LOCKED) {', '.join(TABLES)}")
