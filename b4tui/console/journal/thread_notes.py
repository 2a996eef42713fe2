"""What the journal knows of threads: titles, drafts, sent messages, and what no runtime keeps."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from b4tui.console.journal.text_index import TextIndex
from b4tui.core.clock import now_iso
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject, dump_json

HISTORY_LENGTH = 500
TITLE_CHARS = 120
KEPT_OUTPUT_CHARS = 2_000_000
NEW_THREAD = ""
"""The key of the draft for a thread that does not exist yet."""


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
    """The journal's tables about threads. Every call blocks, and no secret is written."""

    def __init__(self, file: JournalFile) -> None:
        self.file = file
        self.text_index = TextIndex(file)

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
        values = {name: self.file.storable(value) for name, value in parameters.items()}
        with self.file.transaction() as connection:
            connection.execute(
                """INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?5) ON CONFLICT DO UPDATE
                SET title = iif(title = '', ?2, title), route = ?3, parameters = ?4, updated_at = ?5
                """,
                (thread_id, self.title_from(title), route, json.dumps(values), now_iso()),
            )

    def rename(self, thread_id: str, title: str) -> None:
        with self.file.transaction() as connection:
            connection.execute(
                """INSERT INTO threads (thread_id, title, created_at, updated_at)
                VALUES (?1, ?2, ?3, ?3) ON CONFLICT DO UPDATE SET title = ?2""",
                (thread_id, self.title_from(title), now_iso()),
            )

    def forget(self, thread_id: str) -> None:
        with self.file.transaction() as connection:
            for table in ("threads", "drafts", "outputs", "subagents", "plain_runs"):
                connection.execute(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))
        self.text_index.forget([thread_id])

    def transcript_versions(self) -> dict[str, str]:
        """For each thread, a value that changes with what the journal adds to its transcript."""
        select = """SELECT thread_id, group_concat(latest) FROM (
            SELECT thread_id, max(id) AS latest FROM plain_runs GROUP BY 1
            UNION ALL SELECT thread_id, -max(rowid) FROM subagents GROUP BY 1
        ) GROUP BY 1"""
        return {row[0]: row[1] for row in self.file.read(select, since=2)}

    def note_subagents(self, thread_id: str, records: Mapping[str, str]) -> None:
        """Keep what a thread's subagents did. Each record is JSON with its secrets masked."""
        with self.file.transaction() as connection:
            rows = ((thread_id, self.file.storable(task), text) for task, text in records.items())
            connection.executemany("INSERT OR REPLACE INTO subagents VALUES (?, ?, ?)", rows)

    def subagents(self, thread_id: str) -> dict[str, JsonObject]:
        select = "SELECT task, record FROM subagents WHERE thread_id = ?"
        rows = self.file.read(select, (thread_id,), since=2)
        return {task: json.loads(record) for task, record in rows}

    def note_plain_run(self, thread_id: str, text: str, output: Any) -> None:
        """Keep a run of a route that is no agent, since it leaves no checkpoint."""
        if len(encoded := dump_json(output)) > KEPT_OUTPUT_CHARS:
            encoded = dump_json(f"This output of {len(encoded):,} characters was too long to keep.")
        with self.file.transaction() as connection:
            connection.execute(
                "INSERT INTO plain_runs (thread_id, input, output) VALUES (?, ?, ?)",
                (thread_id, self.file.storable(text), self.file.storable(encoded)),
            )

    def plain_runs(self, thread_id: str) -> list[tuple[str, str]]:
        """Each run's input as typed, and its output as JSON, oldest first."""
        select = "SELECT input, output FROM plain_runs WHERE thread_id = ? ORDER BY id"
        return [(text, output) for text, output in self.file.read(select, (thread_id,), since=2)]

    def note_outputs(self, thread_id: str, paths: Iterable[str]) -> None:
        with self.file.transaction() as connection:
            rows = ((self.file.storable(path), thread_id) for path in paths)
            connection.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", rows)

    def output_threads(self, paths: list[str]) -> dict[str, str]:
        """The thread in which each of these offloaded outputs was seen."""
        select = (
            "SELECT path, thread_id FROM outputs WHERE path IN (SELECT value FROM json_each(?))"
        )
        return {row[0]: row[1] for row in self.file.read(select, (json.dumps(paths),))}

    def draft(self, thread_id: str) -> str:
        rows = self.file.read("SELECT text FROM drafts WHERE thread_id = ?", (thread_id,))
        return str(rows[0]["text"]) if rows else ""

    def save_draft(self, thread_id: str, text: str) -> None:
        with self.file.transaction() as connection:
            connection.execute("DELETE FROM drafts WHERE thread_id = ?", (thread_id,))
            if text:
                connection.execute(
                    "INSERT INTO drafts VALUES (?, ?)", (thread_id, self.file.storable(text))
                )

    def history(self) -> list[str]:
        """Sent messages, oldest first."""
        return [row["text"] for row in self.file.read("SELECT text FROM history ORDER BY id")]

    def add_to_history(self, text: str) -> None:
        with self.file.transaction() as connection:
            connection.execute("INSERT INTO history (text) VALUES (?)", (self.file.storable(text),))
            connection.execute(
                "DELETE FROM history WHERE id <= last_insert_rowid() - ?", (HISTORY_LENGTH,)
            )

    def _notes(self, clause: str, parameter: object) -> list[ThreadNote]:
        rows = self.file.read(f"SELECT * FROM threads {clause}", (parameter,))
        return [ThreadNote(**dict(row, parameters=json.loads(row["parameters"]))) for row in rows]

    def title_from(self, text: str) -> str:
        """A title that is safe to show and to keep. Unlike the other methods, it does not block."""
        return safe.line(self.file.storable(text), TITLE_CHARS)
