"""Undo: the log of every change that the console has made to memory, and how to reverse one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from b4tui.console.memory.change_wording import some_of
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.changes import Change, ConflictError, TransactionalStore
from b4tui.core.memory.identity import Facts, KeysOf
from b4tui.core.memory.rows import Row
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
        """The logged changes, newest first."""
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
        """Log a change before it is made, so that no crash leaves a change without its entry."""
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


@dataclass(frozen=True)
class Undo:
    entry: LoggedChange
    change: Change
    warnings: tuple[str, ...]
    """The later changes that this undo would overwrite or contradict."""

    @property
    def warning(self) -> str:
        return some_of(self.warnings)


def plan_undo(log: MemoryChangeLog, store: TransactionalStore, keys_of: KeysOf) -> Undo:
    entry, made = log.last()
    current: dict[str, Row | None] = dict.fromkeys(made.after) | store.rows(made.after)
    restore = {id: row for id, row in made.before.items() if row != current[id]}
    warnings = [
        _overwritten(id, made.after[id], current[id])
        for id in restore
        if current[id] != made.after[id]
    ]
    revived = [
        row.record
        for id, row in restore.items()
        if row and _is_fact(row) and not _is_fact(current[id]) and row.readable
    ]
    facts = Facts(store, keys_of, revived)
    for record in revived:
        later = (f for f in facts.same_as(record) if f.updated_at > entry.made_at)
        warnings += [
            f"{record.id} would be active beside {fact.id}, which came later: {fact.content}"
            for fact in later
            if fact.id not in made.after
        ]
    return Undo(entry, Change(current, restore), tuple(warnings))


def _is_fact(row: Row | None) -> bool:
    return row is not None and (row.kind, row.status) == ("semantic", "active")


def _overwritten(id: str, left: Row | None, found: Row | None) -> str:
    if found is None:
        return f"{id} has been deleted since, and would come back."
    verb = "changed" if left else "written again"
    return f"{id} has been {verb} since, which would be lost. It is {found.status}: {found.content}"
