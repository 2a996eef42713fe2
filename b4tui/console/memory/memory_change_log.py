"""Every change that the console has made to memory, kept exactly, so that it can be undone."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.changes import Change, ConflictError
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.json_text import dump_json

MAX_ENTRIES = 10_000


class LoggedChange(NamedTuple):
    id: int
    made_at: str
    summary: str


class MemoryChangeLog:
    def __init__(self, journal: JournalFile) -> None:
        self._journal = journal

    def entries(self, limit: int = MAX_ENTRIES) -> list[LoggedChange]:
        """Newest first."""
        select = "SELECT id, made_at, summary FROM memory_changes ORDER BY id DESC LIMIT ?"
        return [LoggedChange(*row) for row in self._journal.read(select, (limit,))]

    def last(self) -> tuple[LoggedChange, Change]:
        rows = self._journal.read(
            "SELECT id, made_at, summary, change FROM memory_changes ORDER BY id DESC LIMIT 1"
        )
        if not rows:
            raise B4Error("There is nothing to undo.")
        *entry, change = rows[0]
        return LoggedChange(*entry), Change.from_json(json.loads(change))

    @contextmanager
    def recording(self, summary: str, change: Change) -> Iterator[None]:
        """The entry is saved before the change is made, so no crash leaves a change without one."""
        entry = now_iso(), self._journal.storable(summary), dump_json(change.to_json())
        with self._journal.transaction() as journal:
            insert = "INSERT INTO memory_changes (made_at, summary, change) VALUES (?, ?, ?)"
            id = journal.execute(insert, entry).lastrowid or 0
            journal.execute("DELETE FROM memory_changes WHERE id <= ?", (id - MAX_ENTRIES,))
        try:
            yield
        except ConflictError:
            # After any other failure a custom store may have made part of the change.
            self.drop(id)
            raise

    def drop(self, entry_id: int) -> None:
        with self._journal.transaction() as journal:
            journal.execute("DELETE FROM memory_changes WHERE id = ?", (entry_id,))
