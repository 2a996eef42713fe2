"""Threads, in the table `b4tui_threads`."""

from __future__ import annotations

import json

from b4tui.core.clock import now_iso
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.threads.thread_store import Thread, ThreadStatus
from b4tui.sdk.postgres.database import PostgresDatabase, Schema
from b4tui.sdk.postgres.pool import Pool

# The metadata is text, since jsonb would reorder its keys.
_SCHEMA = Schema(
    "b4tui_threads_migrations",
    [
        """CREATE TABLE b4tui_threads (
            thread_id text PRIMARY KEY,
            created_at text NOT NULL,
            updated_at text COLLATE "C" NOT NULL,
            metadata text NOT NULL,
            status text NOT NULL
        )"""
    ],
)
_COLUMNS = "thread_id, created_at, updated_at, metadata, status"


class PostgresThreadStore:
    """A `threadsStore` on Postgres."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._database = PostgresDatabase(pool, _SCHEMA)

    def create_thread(
        self, thread_id: str | None = None, metadata: JsonObject | None = None
    ) -> Thread:
        thread = Thread.new(thread_id, metadata)
        now = thread.created_at
        self._database.write(
            f"INSERT INTO b4tui_threads ({_COLUMNS}) VALUES (%s, %s, %s, %s, %s)",
            *(thread.thread_id, now, now, dump_json(thread.metadata), thread.status),
        )
        return thread

    def get_thread(self, thread_id: str) -> Thread | None:
        return next(iter(self._select("WHERE thread_id = %s", thread_id)), None)

    def list_threads(self) -> list[Thread]:
        return self._select("ORDER BY updated_at DESC, thread_id")

    def delete_thread(self, thread_id: str) -> None:
        self._database.write("DELETE FROM b4tui_threads WHERE thread_id = %s", thread_id)

    def update_status(self, thread_id: str, status: ThreadStatus) -> None:
        self._database.write(
            "UPDATE b4tui_threads SET status = %s, updated_at = %s WHERE thread_id = %s",
            *(status, now_iso(), thread_id),
        )

    def update_metadata(self, thread_id: str, patch: JsonObject) -> None:
        with self._database.transaction() as connection:
            row = connection.execute(
                "SELECT metadata FROM b4tui_threads WHERE thread_id = %s FOR UPDATE", (thread_id,)
            ).fetchone()
            if row is not None:
                connection.execute(
                    "UPDATE b4tui_threads SET metadata = %s, updated_at = %s WHERE thread_id = %s",
                    (dump_json(json.loads(row[0]) | patch), now_iso(), thread_id),
                )

    def _select(self, clauses: str, *parameters: object) -> list[Thread]:
        rows = self._database.read(f"SELECT {_COLUMNS} FROM b4tui_threads {clauses}", *parameters)
        return [
            Thread(id, created_at, updated_at, json.loads(metadata), status)
            for id, created_at, updated_at, metadata, status in rows
        ]
