"""Answers to prompts, and writing them to the journal.

The console writes an answer before it sends it, and the Python runtime writes each one that it
takes, from any client. An answer that both write is in the journal once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from sqlite3 import Connection

from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.clock import now_iso
from b4tui.core.permissions.rules import Rule
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.json_text import JsonObject, dump_json

MAX_ASKED_CHARS = 10_000


@dataclass(frozen=True, slots=True)
class Decision:
    decided_at: str
    thread_id: str
    route: str
    interrupt_id: str
    kind: str
    key: str
    candidate: str
    """What rules are matched against."""
    asked: str
    answer: str
    rules: Sequence[str]

    @classmethod
    def of(
        cls,
        thread_id: str,
        route: str,
        prompt: ApprovalRequest,
        answer: Answer,
        rules: Sequence[Rule] = (),
    ) -> Decision:
        gate = prompt.gate or Rule("", "")
        return cls(
            now_iso(),
            thread_id,
            route,
            prompt.id,
            prompt.kind,
            gate.key,
            gate.pattern,
            prompt.summary,
            answer,
            [rule.pattern for rule in rules],
        )

    def to_json(self) -> JsonObject:
        fields = asdict(self)
        names = {"decided_at": "decidedAt", "thread_id": "threadId", "interrupt_id": "interruptId"}
        return {names.get(name, name): value for name, value in fields.items()}


class DecisionWriter:
    """Every call blocks."""

    def __init__(self, file: JournalFile) -> None:
        self._file = file

    def add(self, decisions: Sequence[Decision]) -> list[int]:
        """Write answers that are about to be sent. Returns their rows, for `withdraw`."""
        with self._file.transaction() as connection:
            return [_insert(connection, self._stored(decision)) for decision in decisions]

    def withdraw(self, rows: Sequence[int]) -> None:
        """Remove answers that the runtime refused."""
        with self._file.transaction() as connection:
            connection.executemany("DELETE FROM decisions WHERE id = ?", [(row,) for row in rows])

    def erase(self, decisions: Sequence[Decision]) -> None:
        """Remove answers that the runtime took and then lost, so that their prompts still wait."""
        with self._file.transaction() as connection:
            connection.executemany(
                "DELETE FROM decisions WHERE interrupt_id = ? AND decided_at = ?",
                [(self._file.storable(d.interrupt_id), d.decided_at) for d in decisions],
            )

    def add_taken(self, decisions: Sequence[Decision]) -> None:
        """Write answers that the runtime took, each as the only entry for its prompt.

        A console's entry for the same answer is kept, since it sends "always" as "once" and only
        it knows the rule. The entry gets a new row, which a console that lost cannot withdraw.
        """
        of_prompt = "FROM decisions WHERE thread_id = :thread_id AND interrupt_id = :interrupt_id"
        with self._file.transaction() as connection:
            for taken in map(self._stored, decisions):
                announced = connection.execute(
                    f"SELECT {', '.join(taken)} {of_prompt} "
                    "AND (answer = :answer OR answer = 'always' AND :answer = 'once') "
                    "ORDER BY id DESC",
                    taken,
                ).fetchone()
                row = _insert(connection, dict(announced or taken))
                connection.execute(f"DELETE {of_prompt} AND id != :row", taken | {"row": row})

    def _stored(self, decision: Decision) -> dict[str, str]:
        fields = asdict(decision) | {"rules": dump_json(decision.rules)}
        texts = {name: self._file.storable(text) for name, text in fields.items()}
        return texts | {name: texts[name][:MAX_ASKED_CHARS] for name in ("asked", "candidate")}


def _insert(connection: Connection, texts: dict[str, str]) -> int:
    names, marks = ", ".join(texts), ", ".join(f":{name}" for name in texts)
    row = connection.execute(f"INSERT INTO decisions ({names}) VALUES ({marks})", texts).lastrowid
    assert row is not None
    return row
