"""`search.sqlite`: a copy of each thread's text, so that a search need not read its history.

It is derived from the histories, so it is a file of its own, which may be deleted at any time.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection
from typing import NamedTuple

from b4tui.core.storage.journal_file import JournalFile

# More of a long text's trigrams would narrow the threads no further.
MAX_TRIGRAMS = 32

_MIGRATIONS = (
    (
        """CREATE TABLE threads (
            id INTEGER PRIMARY KEY,
            thread_id TEXT NOT NULL UNIQUE,
            version TEXT NOT NULL,
            anonymous INTEGER NOT NULL
        )""",
        "CREATE TABLE texts (id INTEGER PRIMARY KEY, blocks TEXT NOT NULL)",
        """CREATE VIRTUAL TABLE trigrams USING fts5(
            text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1'
        )""",
    ),
)
_LISTED = "thread_id IN (SELECT value FROM json_each(?))"


class ThreadText(NamedTuple):
    thread_id: str
    version: str
    anonymous: bool
    """Whether the runtime gave it to a request that had no headers."""
    blocks: Sequence[str]
    """The text of each block of the transcript, with secrets masked."""


class TextIndex:
    """The threads' texts, with a trigram index over them. Every call blocks."""

    def __init__(self, journal: JournalFile) -> None:
        self._file = journal.beside("search.sqlite", _MIGRATIONS)

    def versions(self, thread_ids: Collection[str] | None = None) -> dict[str, str]:
        """The version of each of these threads that is indexed, or of all."""
        condition, listed = ("true", ()) if thread_ids is None else (_LISTED, _listed(thread_ids))
        rows = self._file.read(f"SELECT thread_id, version FROM threads WHERE {condition}", listed)
        return {row[0]: row[1] for row in rows}

    def candidates(self, text: str) -> list[str]:
        """Threads that may have the text, latest version first. The others do not have it."""
        wanted = _folded([self._file.storable(text)])
        trigrams = list(dict.fromkeys(wanted[at : at + 3] for at in range(len(wanted) - 2)))
        query = " ".join('"' + each.replace('"', '""') + '"' for each in trigrams[:MAX_TRIGRAMS])
        condition = "id IN (SELECT rowid FROM trigrams(?))" if query else "? = ''"
        select = f"SELECT thread_id FROM threads WHERE {condition} ORDER BY version DESC"
        # As one row, since each row fetched passes the GIL to a screen that is being drawn.
        rows = self._file.read(f"SELECT json_group_array(thread_id) FROM ({select})", (query,))
        return list(json.loads(rows[0][0])) if rows else []

    def read(self, thread_ids: Collection[str]) -> dict[str, ThreadText]:
        select = (
            "SELECT thread_id, version, anonymous, blocks FROM threads JOIN texts USING (id) "
            f"WHERE {_LISTED}"
        )
        return {
            id: ThreadText(id, version, bool(anonymous), json.loads(blocks))
            for id, version, anonymous, blocks in self._file.read(select, _listed(thread_ids))
        }

    def store(self, threads: Sequence[ThreadText]) -> None:
        if not threads:
            return
        with self._transaction() as connection:
            for thread_id, version, anonymous, blocks in threads:
                _remove(connection, [thread_id])
                id = connection.execute(
                    "INSERT INTO threads VALUES (NULL, ?, ?, ?)", (thread_id, version, anonymous)
                ).lastrowid
                text = json.dumps(blocks, ensure_ascii=False)
                connection.execute("INSERT INTO texts VALUES (?, ?)", (id, text))
                connection.execute(
                    "INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (id, _folded(blocks))
                )

    def forget(self, thread_ids: Collection[str]) -> None:
        """Erase these threads from the file, down to its bytes."""
        if self._file.read(f"SELECT 1 FROM threads WHERE {_LISTED}", _listed(thread_ids)):
            with self._transaction() as connection:
                _remove(connection, thread_ids)
                # FTS5 only marks a row as deleted, until its index is merged.
                connection.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._file.transaction() as connection:
            connection.execute("PRAGMA secure_delete = ON")
            yield connection


def _remove(connection: Connection, thread_ids: Collection[str]) -> None:
    select = f"SELECT id, blocks FROM threads JOIN texts USING (id) WHERE {_LISTED}"
    for id, blocks in connection.execute(select, _listed(thread_ids)).fetchall():
        connection.execute(
            "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)",
            (id, _folded(json.loads(blocks))),
        )
        for table in ("threads", "texts"):
            connection.execute(f"DELETE FROM {table} WHERE id = ?", (id,))


def _listed(thread_ids: Collection[str]) -> tuple[str]:
    return (json.dumps(list(thread_ids)),)


def _folded(blocks: Sequence[str]) -> str:
    """Python lowers the case, as it does to find a hit. FTS5 would stop at a NUL."""
    return "\n".join(blocks).lower().replace("\0", " ")
