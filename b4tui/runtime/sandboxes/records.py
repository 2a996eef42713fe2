"""`.b4/sandboxes.sqlite`: what each thread's sandbox was made with, and the uploaded sources."""

from __future__ import annotations

import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal

from b4tui.core.app.folder import App
from b4tui.core.config.deployment import StagedWorkspaces
from b4tui.core.permissions.rules import Rule, RuleSet
from b4tui.core.storage.files import PRIVATE
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.errors import RequestError
from b4tui.runtime.sandboxes.seeds import SeedOptions, SourceBundle
from b4tui.runtime.sandboxes.settings import ThreadSettings
from b4tui.sdk.sandbox import SeedFile

MAX_UPLOADERS = 64

State = Literal["staged", "creating", "copying", "ready", "deleting"]

_MIGRATIONS = (
    (
        """CREATE TABLE sources (
            digest TEXT PRIMARY KEY,
            bytes INTEGER NOT NULL,
            uploaded_at REAL,
            uploaders TEXT NOT NULL DEFAULT '[]'
        )""",
        """CREATE TABLE source_files (
            digest TEXT NOT NULL REFERENCES sources ON DELETE CASCADE,
            path TEXT NOT NULL,
            executable INTEGER NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (digest, path)
        )""",
        """CREATE TABLE sandboxes (
            thread_id TEXT PRIMARY KEY,
            thread_created_at TEXT NOT NULL,
            state TEXT NOT NULL,
            digest TEXT REFERENCES sources,
            options TEXT NOT NULL,
            settings TEXT,
            token TEXT NOT NULL
        )""",
        "CREATE INDEX sandboxes_by_source ON sandboxes(digest)",
        """CREATE TABLE saved_rules (
            thread_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
            key TEXT NOT NULL,
            pattern TEXT NOT NULL,
            PRIMARY KEY (thread_id, key, pattern)
        )""",
    ),
)


@dataclass(frozen=True)
class SandboxRecord:
    thread_id: str
    thread_created_at: str
    """Tells this thread from an earlier one with its id. A fork's is empty: its row comes later."""
    state: State
    digest: str | None = None
    """The digest of the source that seeds it, if one does."""
    options: SeedOptions = field(default_factory=SeedOptions)
    settings: ThreadSettings | None = None
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def key(self) -> str:
        """The id that the provider gets. With the token, no other thread of this id shares it."""
        return f"{self.thread_id}.{self.token}"


class SandboxRecords:
    """The tables of sandboxes, their sources and their saved rules. Every call blocks."""

    def __init__(self, app: App, staging: StagedWorkspaces) -> None:
        self._database = Database(app.state_dir / "sandboxes.sqlite", _MIGRATIONS)
        self._staging = staging

    def in_use(self) -> AbstractContextManager[None]:
        self._database.path.touch(PRIVATE)  # A thread's variables may be secrets.
        return self._database.in_use()

    def get(self, thread_id: str) -> SandboxRecord | None:
        rows = self._database.read("SELECT * FROM sandboxes WHERE thread_id = ?", (thread_id,))
        return _record(rows[0]) if rows else None

    def unfinished(self) -> list[SandboxRecord]:
        sql = "SELECT * FROM sandboxes WHERE state IN ('copying', 'deleting')"
        return [_record(row) for row in self._database.read(sql)]

    def add(self, record: SandboxRecord, source: SourceBundle | None = None) -> None:
        """Record a sandbox. Unless its source is given, that must be held already."""
        settings = record.settings and record.settings.model_dump_json(by_alias=True)
        options = record.options.model_dump_json(by_alias=True)
        head = record.thread_id, record.thread_created_at, record.state, record.digest
        with self._database.transaction() as connection:
            if source is not None:
                _add_source(connection, source)
            elif record.digest and not _holds(connection, record.digest):
                raise source_not_held(409)
            connection.execute(
                "INSERT OR REPLACE INTO sandboxes VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*head, options, settings, record.token),
            )

    def set_state(self, thread_id: str, state: State) -> None:
        with self._database.transaction() as connection:
            sql = "UPDATE sandboxes SET state = ? WHERE thread_id = ?"
            connection.execute(sql, (state, thread_id))

    def remove(self, thread_id: str) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM sandboxes WHERE thread_id = ?", (thread_id,))
            self._drop_unused(connection)

    def saved_rules(self, thread_id: str) -> RuleSet:
        sql = "SELECT key, pattern FROM saved_rules WHERE thread_id = ?"
        allow: dict[str, list[str]] = {}
        for key, pattern in self._database.read(sql, (thread_id,)):
            allow.setdefault(key, []).append(pattern)
        return RuleSet(allow)

    def save_rules(self, thread_id: str, rules: Iterable[Rule]) -> None:
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO saved_rules VALUES (?, ?, ?)",
                ((thread_id, rule.key, rule.pattern) for rule in rules),
            )

    def files(self, digest: str | None) -> Iterator[SeedFile]:
        sql = "SELECT path, content, executable FROM source_files WHERE digest = ? ORDER BY path"
        for path, content, executable in self._database.read(sql, (digest,)):
            yield SeedFile(path, content, bool(executable))

    def content(self, digest: str | None, path: str) -> bytes | None:
        sql = "SELECT content FROM source_files WHERE digest = ? AND path = ?"
        rows = self._database.read(sql, (digest, path))
        return bytes(rows[0][0]) if rows else None

    def upload(self, source: SourceBundle, uploader: JsonObject | None) -> bool:
        """Hold an uploaded source. Returns whether this is its first upload."""
        with self._database.transaction() as connection:
            self._drop_unused(connection)
            _add_source(connection, source)
            uploaded_at, earlier = connection.execute(
                "SELECT uploaded_at, uploaders FROM sources WHERE digest = ?", (source.digest,)
            ).fetchone()
            uploaders = json.loads(earlier)
            if uploader is not None and uploader not in uploaders:
                uploaders = [*uploaders, uploader][-MAX_UPLOADERS:]
            connection.execute(
                "UPDATE sources SET uploaded_at = ?, uploaders = ? WHERE digest = ?",
                (time.time(), dump_json(uploaders), source.digest),
            )
            sql = "SELECT sum(bytes) FROM sources WHERE uploaded_at IS NOT NULL"
            limit = self._staging.max_staged_bytes
            if uploaded_at is None and connection.execute(sql).fetchone()[0] > limit:
                message = "The uploads would exceed sandbox.stagedWorkspaces.maxStagedBytes"
                raise RequestError(507, message, "staged_quota_exceeded", maxStagedBytes=limit)
        return uploaded_at is None

    def uploaders(self, digest: str) -> list[JsonObject] | None:
        """Who uploaded a source. None if nobody did, though it may have seeded another thread."""
        sql = "SELECT uploaders FROM sources WHERE digest = ? AND uploaded_at IS NOT NULL"
        rows = self._database.read(sql, (digest,))
        return list(json.loads(rows[0][0])) if rows else None

    def drop_unused_sources(self) -> None:
        with self._database.transaction() as connection:
            self._drop_unused(connection)

    def _drop_unused(self, connection: sqlite3.Connection) -> None:
        connection.execute(
            """DELETE FROM sources WHERE coalesce(uploaded_at, 0) < ?
            AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE digest = sources.digest)""",
            (time.time() - self._staging.retention_ms / 1000,),
        )


def source_not_held(status: int) -> RequestError:
    message = "No upload has this digest. Send it to PUT /workspace/sources/DIGEST first"
    return RequestError(status, message, "workspace_source_not_held")


def _holds(connection: sqlite3.Connection, digest: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sources WHERE digest = ?", (digest,)).fetchone())


def _add_source(connection: sqlite3.Connection, source: SourceBundle) -> None:
    if _holds(connection, digest := source.digest):
        return
    total = sum(len(file.content) + len(file.path) for file in source.files)
    connection.execute("INSERT INTO sources (digest, bytes) VALUES (?, ?)", (digest, total))
    connection.executemany(
        "INSERT INTO source_files VALUES (?, ?, ?, ?)",
        ((digest, file.path, file.executable, file.content) for file in source.files),
    )


def _record(row: sqlite3.Row) -> SandboxRecord:
    settings = row["settings"] and ThreadSettings.model_validate(json.loads(row["settings"]))
    options = SeedOptions.model_validate(json.loads(row["options"]))
    fields: JsonObject = dict(row) | {"options": options, "settings": settings}
    return SandboxRecord(**fields)
