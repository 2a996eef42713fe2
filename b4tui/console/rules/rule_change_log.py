"""The journal's record of rule changes: for undo, and to notice a revoked rule that is back."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from b4tui.core.permissions.rules import Entry
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.json_text import dump_json

KEPT_CHANGES = 1_000


@dataclass(frozen=True)
class RuleChange:
    added: Sequence[Entry] = ()
    removed: Sequence[Entry] = ()
    recorded: bool = True

    def __bool__(self) -> bool:
        return bool(self.added or self.removed)

    def __str__(self) -> str:
        parts = [*(f"removed {e}" for e in self.removed), *(f"added {e}" for e in self.added)]
        text = ", ".join(parts) or "nothing changed"
        caveat = "" if self.recorded else " The journal is out of order, so undo will not cover it."
        return f"{text[0].upper()}{text[1:]}.{caveat}"


class RuleHistory:
    """The journal's tables of rule changes and revoked rules. Every call blocks."""

    def __init__(self, file: JournalFile) -> None:
        self._file = file

    def add(self, change: RuleChange) -> None:
        sides = [self._encode(change.added), self._encode(change.removed)]
        with self._file.transaction() as connection:
            connection.execute("INSERT INTO rule_changes (added, removed) VALUES (?, ?)", sides)
            connection.execute(
                "DELETE FROM rule_changes WHERE id <= last_insert_rowid() - ?", (KEPT_CHANGES,)
            )

    def latest(self) -> tuple[int, RuleChange] | None:
        for row in self._file.read("SELECT * FROM rule_changes ORDER BY id DESC LIMIT 1"):
            return row["id"], RuleChange(_decode(row["added"]), _decode(row["removed"]))
        return None

    def drop(self, change_id: int) -> None:
        with self._file.transaction() as connection:
            connection.execute("DELETE FROM rule_changes WHERE id = ?", (change_id,))

    def revoked(self) -> set[Entry]:
        rows = self._file.read("SELECT key, pattern FROM revoked_rules")
        return {Entry("allow", *row) for row in rows}

    def note_revoked(self, revoked: Sequence[Entry], wanted: Sequence[Entry]) -> None:
        with self._file.transaction() as connection:
            for sql, entries in (
                ("INSERT OR IGNORE INTO revoked_rules VALUES (?, ?)", revoked),
                ("DELETE FROM revoked_rules WHERE key = ? AND pattern = ?", wanted),
            ):
                allows = (entry for entry in entries if entry.effect == "allow")
                connection.executemany(
                    sql,
                    [(self._file.storable(e.key), self._file.storable(e.pattern)) for e in allows],
                )

    def _encode(self, entries: Sequence[Entry]) -> str:
        return dump_json([[e.effect, e.key, self._file.storable(e.pattern)] for e in entries])


def _decode(text: str) -> list[Entry]:
    return [Entry(*fields) for fields in json.loads(text)]
