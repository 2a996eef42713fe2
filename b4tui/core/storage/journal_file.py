"""`journal.sqlite`: the file in which the console keeps data of its own."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection, Row

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.secrets import Secrets

_INDEX_TRIGGERS = (
    """CREATE TRIGGER decision_added AFTER INSERT ON decisions BEGIN
        INSERT INTO decision_index (rowid, words) VALUES (new.id, new.words);
    END""",
    """CREATE TRIGGER decision_withdrawn AFTER DELETE ON decisions BEGIN
        INSERT INTO decision_index (decision_index, rowid, words)
        VALUES ('delete', old.id, old.words);
    END""",
)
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
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY,
            decided_at TEXT NOT NULL,
            thread_id TEXT NOT NULL,
            route TEXT NOT NULL,
            interrupt_id TEXT NOT NULL,
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            candidate TEXT NOT NULL,
            asked TEXT NOT NULL,
            answer TEXT NOT NULL,
            rules TEXT NOT NULL,
            words TEXT AS (
                answer || ' ' || kind || ' ' || thread_id || ' ' || route || ' ' || asked || ' '
                || iif(instr(asked, candidate), '', candidate) || ' ' || rules
            )
        )""",
        "CREATE INDEX decisions_by_interrupt ON decisions(interrupt_id)",
        "CREATE VIRTUAL TABLE decision_index USING fts5(words, content='', tokenize='trigram')",
        *_INDEX_TRIGGERS,
        """CREATE TABLE rule_changes (
            id INTEGER PRIMARY KEY, added TEXT NOT NULL, removed TEXT NOT NULL
        )""",
        "CREATE TABLE revoked_rules (key TEXT, pattern TEXT, PRIMARY KEY (key, pattern))",
        """CREATE TABLE memory_changes (
            id INTEGER PRIMARY KEY,
            made_at TEXT NOT NULL,
            summary TEXT NOT NULL,
            change TEXT NOT NULL
        )""",
        "CREATE TABLE outputs (path TEXT PRIMARY KEY, thread_id TEXT NOT NULL)",
        """CREATE TABLE file_versions (
            id INTEGER PRIMARY KEY,
            path TEXT NOT NULL,
            seen_at TEXT NOT NULL,
            origin TEXT NOT NULL,
            thread_id TEXT,
            content BLOB
        )""",
        "CREATE INDEX file_versions_by_path ON file_versions(path, id)",
    ),
    (
        """CREATE TABLE subagents (
            thread_id TEXT NOT NULL,
            task TEXT NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (thread_id, task)
        )""",
        """CREATE TABLE plain_runs (
            id INTEGER PRIMARY KEY,
            thread_id TEXT NOT NULL,
            input TEXT NOT NULL,
            output TEXT NOT NULL
        )""",
        "CREATE INDEX plain_runs_by_thread ON plain_runs(thread_id, id)",
    ),
    (
        "ALTER TABLE decisions ADD COLUMN reason TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE decisions ADD COLUMN asked_args TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE decisions ADD COLUMN edited_args TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE decisions ADD COLUMN value TEXT NOT NULL DEFAULT ''",
        "DROP TRIGGER decision_added",
        "DROP TRIGGER decision_withdrawn",
        "ALTER TABLE decisions RENAME COLUMN words TO first_words",
        # An older row keeps exactly its words, which the index needs in order to delete it.
        """ALTER TABLE decisions ADD COLUMN words TEXT AS (
            first_words || rtrim(' ' || reason || ' ' || edited_args || ' ' || value)
        )""",
        *_INDEX_TRIGGERS,
    ),
    (
        "ALTER TABLE decisions ADD COLUMN decided_by TEXT NOT NULL DEFAULT ''",
        "DROP TRIGGER decision_added",
        "DROP TRIGGER decision_withdrawn",
        "ALTER TABLE decisions RENAME COLUMN words TO second_words",
        "ALTER TABLE decisions ADD COLUMN words TEXT AS (second_words || rtrim(' ' || decided_by))",
        *_INDEX_TRIGGERS,
    ),
)


class JournalFile:
    """The journal's database, which is created at the first write. Every call blocks."""

    def __init__(
        self,
        path: Path,
        secrets: Secrets,
        app: App | None = None,
        migrations: Sequence[Sequence[str]] = _MIGRATIONS,
    ) -> None:
        self._database = Database(path, migrations)
        self._secrets = secrets
        self._app = app

    @classmethod
    def of_app(cls, app: App, secrets: Secrets) -> JournalFile:
        return cls(app.console_dir / "journal.sqlite", secrets, app)

    @classmethod
    def of_server(cls, url: str, secrets: Secrets) -> JournalFile:
        from platformdirs import user_state_path  # only needed without an app

        folder = user_state_path("b4tui") / hashlib.sha256(url.encode()).hexdigest()[:16]
        return cls(folder / "journal.sqlite", secrets)

    def beside(self, name: str, migrations: Sequence[Sequence[str]]) -> JournalFile:
        """Another database in the journal's folder, as private and with the same secrets masked."""
        return JournalFile(
            self._database.path.with_name(name), self._secrets, self._app, migrations
        )

    def read(self, sql: str, parameters: Sequence[object] = (), *, since: int = 1) -> list[Row]:
        return self._database.read(sql, parameters, since=since)

    def storable(self, text: str) -> str:
        """The text with secrets masked, and with nothing that SQLite cannot encode."""
        return self._secrets.mask(text).encode(errors="replace").decode()

    def storable_bytes(self, content: bytes) -> bytes:
        """The bytes with secrets masked, and otherwise exact."""
        text = content.decode(errors="surrogateescape")
        return self._secrets.mask(text).encode(errors="surrogateescape")

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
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
