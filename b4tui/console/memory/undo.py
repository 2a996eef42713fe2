"""Turning the last change round."""

from __future__ import annotations

from dataclasses import dataclass

from b4tui.console.memory.change_wording import some_of
from b4tui.console.memory.memory_change_log import LoggedChange, MemoryChangeLog
from b4tui.core.memory.changes import Change, TransactionalStore
from b4tui.core.memory.identity import Facts, KeysOf
from b4tui.core.memory.rows import Row


@dataclass(frozen=True)
class Undo:
    entry: LoggedChange
    change: Change
    warnings: tuple[str, ...]
    """What has happened since, that this would overwrite or contradict."""

    @property
    def warning(self) -> str:
        return some_of(self.warnings)


def plan_undo(history: MemoryChangeLog, ledger: TransactionalStore, keys_of: KeysOf) -> Undo:
    entry, made = history.last()
    current: dict[str, Row | None] = dict.fromkeys(made.after) | ledger.rows(made.after)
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
    facts = Facts(ledger, keys_of, revived)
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
