"""The console's own data: thread titles, drafts and sent messages."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection

from b4tui.core.app import App
from b4tui.core.clock import now_iso
from b4tui.core.errors import StoreError
from b4tui.core.secrets import Secrets
from b4tui.core.sqlite import Database
from b4tui.core.text import one_line

HISTORY_LENGTH = 500
TITLE_CHARS = 120
NEW_THREAD = ""
"""The key of the draft for a thread that does not exist yet."""

_MIGRATIONS = (
    (
        """CREATE TABLE threads (
            thread_id TEXT PRIMARY KEY,
            title TEXT NOT NULL DEFAULT '',
            route TEXT,
            parameters TEXT NOT NULL DEFAULT '{}',
            created_at TEXT NOT NULL,
            updated_at TEXT NOT NULL
        )""",
        "CREATE INDEX threads_by_update ON threads(updated_at DESC)",
        "CREATE TABLE drafts (thread_id TEXT PRIMARY KEY, text TEXT NOT NULL)",
        "CREATE TABLE history (id INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    ),
)


@dataclass(frozen=True)
class ThreadNote:
    """What the console knows of a thread that the runtime does not."""

    thread_id: str
    title: str = ""
    route: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    created_at: str = ""
    updated_at: str = ""


class Journal:
    """Every call blocks. Nothing is created until something is written, and no secret is."""

    def __init__(self, path: Path, secrets: Secrets, app: App | None = None) -> None:
        self._database = Database(path, _MIGRATIONS)
        self._secrets = secrets
        self._app = app

    @classmethod
    def of_app(cls, app: App, secrets: Secrets) -> Journal:
        return cls(app.console_dir / "journal.sqlite", secrets, app)

    @classmethod
    def of_server(cls, url: str, secrets: Secrets) -> Journal:
        from platformdirs import user_state_path  # only needed without an app

        folder = user_state_path("b4tui") / hashlib.sha256(url.encode()).hexdigest()[:16]
        return cls(folder / "journal.sqlite", secrets)

    def notes(self, thread_ids: list[str]) -> dict[str, ThreadNote]:
        notes = self._notes(
            "WHERE thread_id IN (SELECT value FROM json_each(?))", json.dumps(thread_ids)
        )
        return {note.thread_id: note for note in notes}

    def recent_notes(self, limit: int | None) -> list[ThreadNote]:
        return self._notes("ORDER BY updated_at DESC LIMIT ?", -1 if limit is None else limit)

    def note_thread(
        self, thread_id: str, title: str, route: str | None, parameters: Mapping[str, str]
    ) -> None:
        """Record a use of the thread. A title that it already has is kept."""
        values = {name: self._storable(value) for name, value in parameters.items()}
        with self._transaction() as connection:
            connection.execute(
                """INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?5) ON CONFLICT DO UPDATE
                SET title = iif(title = '', ?2, title), route = ?3, parameters = ?4, updated_at = ?5
                """,
                (thread_id, self._title(title), route, json.dumps(values), now_iso()),
            )

    def rename(self, thread_id: str, title: str) -> None:
        with self._transaction() as connection:
            connection.execute(
                """INSERT INTO threads (thread_id, title, created_at, updated_at)
                VALUES (?1, ?2, ?3, ?3) ON CONFLICT DO UPDATE SET title = ?2""",
                (thread_id, self._title(title), now_iso()),
            )

    def forget(self, thread_id: str) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM threads WHERE thread_id = ?", (thread_id,))
            connection.execute("DELETE FROM drafts WHERE thread_id = ?", (thread_id,))

    def draft(self, thread_id: str) -> str:
        rows = self._database.read("SELECT text FROM drafts WHERE thread_id = ?", (thread_id,))
        return str(rows[0]["text"]) if rows else ""

    def save_draft(self, thread_id: str, text: str) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM drafts WHERE thread_id = ?", (thread_id,))
            if text:
                connection.execute(
                    "INSERT INTO drafts VALUES (?, ?)", (thread_id, self._storable(text))
                )

    def history(self) -> list[str]:
        """Sent messages, oldest first."""
        return [row["text"] for row in self._database.read("SELECT text FROM history ORDER BY id")]

    def add_to_history(self, text: str) -> None:
        with self._transaction() as connection:
            connection.execute("INSERT INTO history (text) VALUES (?)", (self._storable(text),))
            connection.execute(
                "DELETE FROM history WHERE id <= last_insert_rowid() - ?", (HISTORY_LENGTH,)
            )

    def _notes(self, clause: str, parameter: object) -> list[ThreadNote]:
        rows = self._database.read(f"SELECT * FROM threads {clause}", (parameter,))
        return [ThreadNote(**dict(row, parameters=json.loads(row["parameters"]))) for row in rows]

    def _title(self, text: str) -> str:
        return one_line(self._secrets.mask(text))[:TITLE_CHARS]

    def _storable(self, text: str) -> str:
        return self._secrets.mask(text).encode(errors="replace").decode()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        path = self._database.path
        if not path.exists():
            if self._app is not None:
                self._app.make_state_dirs()
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)
            except OSError as error:
                raise StoreError(
                    f"Cannot create {path}: {error.strerror}. Check the folder's permissions."
                ) from error
        with self._database.transaction() as connection:
            yield connection
