"""Threads, and B4's file of them."""

from __future__ import annotations

import json
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.json_text import JsonObject, dump_json

ThreadStatus = Literal["idle", "busy", "interrupted"]

_MIGRATIONS = (
    (
        """CREATE TABLE threads (
            thread_id TEXT PRIMARY KEY,
            created_at TEXT NOT NULL,
            updated_at TEXT NOT NULL,
            metadata TEXT NOT NULL DEFAULT '{}',
            status TEXT NOT NULL DEFAULT 'idle'
        )""",
        "CREATE INDEX idx_threads_updated ON threads(updated_at DESC)",
    ),
)


@dataclass(frozen=True)
class Thread:
    """A thread, under the field names that it has on the wire."""

    thread_id: str
    created_at: str
    updated_at: str
    metadata: JsonObject
    status: str

    @classmethod
    def new(cls, thread_id: str | None, metadata: JsonObject | None) -> Thread:
        now = now_iso()
        return cls(thread_id or f"t-{secrets.token_hex(4)}", now, now, metadata or {}, "idle")

    @property
    def route(self) -> str | None:
        """The key of the route that owns its parked prompts, else of the one that ran last."""
        route = self.metadata.get("parked_route") or self.metadata.get("route")
        return route if isinstance(route, str) else None

    @property
    def parked(self) -> bool:
        return bool(self.metadata.get("parked_route"))

    @property
    def cut_short(self) -> bool:
        """Whether its last run was lost, with its runtime or its store, before it could end."""
        return bool(self.metadata.get("cut_short"))


class SqliteThreadStore:
    """`.b4/threads.sqlite`, with the methods of B4's `ThreadsStore`. Every call blocks."""

    def __init__(self, app: App) -> None:
        self.database = Database(app.state_dir / "threads.sqlite", _MIGRATIONS)

    def create_thread(
        self, thread_id: str | None = None, metadata: JsonObject | None = None
    ) -> Thread:
        thread = Thread.new(thread_id, metadata)
        now = thread.created_at
        with self.database.transaction() as connection:
            connection.execute(
                "INSERT INTO threads VALUES (?, ?, ?, ?, ?)",
                (thread.thread_id, now, now, dump_json(thread.metadata), thread.status),
            )
        return thread

    def get_thread(self, thread_id: str) -> Thread | None:
        rows = self.database.read("SELECT * FROM threads WHERE thread_id = ?", (thread_id,))
        return _thread(rows[0]) if rows else None

    def get_threads(self, thread_ids: Sequence[str]) -> list[Thread]:
        """Those of the threads that exist, in the order given."""
        rows = self.database.read(
            "SELECT threads.* FROM json_each(?) JOIN threads ON thread_id = value ORDER BY key",
            (dump_json(thread_ids),),
        )
        return [_thread(row) for row in rows]

    def list_threads(self, limit: int | None = None) -> list[Thread]:
        """The threads, newest update first."""
        rows = self.database.read(
            "SELECT * FROM threads ORDER BY updated_at DESC LIMIT ?",
            (-1 if limit is None else limit,),
        )
        return [_thread(row) for row in rows]

    def delete_thread(self, thread_id: str) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM threads WHERE thread_id = ?", (thread_id,))

    def update_status(self, thread_id: str, status: ThreadStatus) -> None:
        with self.database.transaction() as connection:
            connection.execute(
                "UPDATE threads SET status = ?, updated_at = ? WHERE thread_id = ?",
                (status, now_iso(), thread_id),
            )

    def update_metadata(self, thread_id: str, patch: JsonObject) -> None:
        """Merge `patch` in, one level deep. An unknown thread is left alone."""
        with self.database.transaction() as connection:
            row = connection.execute(
                "SELECT metadata FROM threads WHERE thread_id = ?", (thread_id,)
            ).fetchone()
            if row is not None:
                connection.execute(
                    "UPDATE threads SET metadata = ?, updated_at = ? WHERE thread_id = ?",
                    (dump_json(json.loads(row["metadata"]) | patch), now_iso(), thread_id),
                )


def _thread(row: sqlite3.Row) -> Thread:
    metadata = json.loads(row["metadata"])
    return Thread(row["thread_id"], row["created_at"], row["updated_at"], metadata, row["status"])
