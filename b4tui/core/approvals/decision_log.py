"""The decision log in the journal: what was asked, and how it was answered.

The console writes an answer before it sends it, and the Python runtime writes each one that it
takes, from any client. An answer that both write is in the journal once.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from sqlite3 import Connection, Row

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.clock import now_iso
from b4tui.core.permissions.rules import Policy, Rule, RuleSet
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.json_text import JsonObject, dump_json

MAX_ASKED_CHARS = 10_000
REPLAYED_DECISIONS = 500
# The index is of trigrams, so it cannot find a shorter word.
_INDEXED_CHARS = 3
_JSON_FIELDS = {"asked_args": "askedArgs", "edited_args": "editedArgs", "value": "value"}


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
    reason: str = ""
    asked_args: str = ""
    """For an edited call, the arguments that were shown. This and the next two are JSON."""
    edited_args: str = ""
    value: str = ""
    decided_by: str = ""
    """The id of the principal who answered, in an app that has users."""

    @classmethod
    def of(
        cls,
        thread_id: str,
        route: str,
        request: ApprovalRequest,
        answer: FullAnswer,
        rules: Sequence[Rule] = (),
    ) -> Decision:
        gate = request.gate or Rule("", "")
        is_edited = answer.args is not None
        has_value = request.takes_value and answer.choice != "deny"
        return cls(
            now_iso(),
            thread_id,
            route,
            request.id,
            request.kind,
            gate.key,
            gate.pattern,
            request.summary,
            answer.choice,
            [rule.pattern for rule in rules],
            answer.reason,
            dump_json(request.args) if is_edited else "",
            dump_json(answer.args) if is_edited else "",
            dump_json(answer.value) if has_value else "",
        )

    @property
    def label(self) -> str:
        """The answer in a word."""
        return "edited" if self.edited_args else "value" if self.value else self.answer

    @property
    def summary(self) -> str:
        """What was asked, then any edit, value or reason, for a list."""
        added = self.edited_args or self.value or self.reason
        return f"{self.asked} → {added[:MAX_ASKED_CHARS]}" if added else self.asked

    def to_json(self) -> JsonObject:
        fields = asdict(self)
        names = {"decided_at": "decidedAt", "thread_id": "threadId", "interrupt_id": "interruptId"}
        reason = {"reason": text} if (text := fields.pop("reason")) else {}
        by = {"decidedBy": text} if (text := fields.pop("decided_by")) else {}
        held = {key: text for name, key in _JSON_FIELDS.items() if (text := fields.pop(name))}
        for key, text in held.items():
            with suppress(ValueError):  # A mask in place of a number leaves it as text.
                held[key] = json.loads(text)
        named = {names.get(name, name): value for name, value in fields.items()}
        return named | reason | held | by


class DecisionLog:
    """The journal's table of decisions. Every call blocks."""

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
        """Remove answers that the runtime took and then lost, so that their requests still wait."""
        with self._file.transaction() as connection:
            connection.executemany(
                "DELETE FROM decisions WHERE interrupt_id = ? AND decided_at = ?",
                [(self._file.storable(d.interrupt_id), d.decided_at) for d in decisions],
            )

    def add_taken(self, decisions: Sequence[Decision]) -> None:
        """Write answers that the runtime took, each as the only entry for its request.

        A console's entry for the same answer is kept, since it sends "always" as "once" and only
        it knows the rule. The entry gets a new row, which a console that lost cannot withdraw.
        """
        of_prompt = "FROM decisions WHERE thread_id = :thread_id AND interrupt_id = :interrupt_id"
        with self._file.transaction() as connection:
            for taken in map(self._stored, decisions):
                announced = connection.execute(
                    f"SELECT {', '.join(taken)} {of_prompt} "
                    "AND (answer = :answer OR answer = 'always' AND :answer = 'once') "
                    "AND edited_args = :edited_args AND value = :value "
                    "AND (reason = :reason OR :reason = '') ORDER BY id DESC",
                    taken,
                ).fetchone()
                by = {"decided_by": taken["decided_by"]}  # Only the runtime knows who answered.
                row = _insert(connection, dict(announced or taken) | by)
                connection.execute(f"DELETE {of_prompt} AND id != :row", taken | {"row": row})

    def search(self, query: str = "", limit: int | None = None) -> list[Decision]:
        """The decisions that hold every word, newest first."""
        words = self._file.storable(query).replace("\0", " ").split()
        indexed = [word.replace('"', '""') for word in words if len(word) >= _INDEXED_CHARS]
        short = [word for word in words if len(word) < _INDEXED_CHARS]
        tests = ["instr(lower(decisions.words), lower(?))"] * len(short)
        source, order = "decisions", "id"
        if indexed:
            source = "decision_index(?) JOIN decisions ON id = decision_index.rowid"
            order = "decision_index.rowid"
        rows = self._file.read(
            f"SELECT decisions.* FROM {source} WHERE {' AND '.join(tests) or 1} "
            f"ORDER BY {order} DESC LIMIT ?",
            [*filter(None, [" ".join(f'"{word}"' for word in indexed)]), *short, limit or -1],
        )
        return list(map(_decision, rows))

    def about(self, interrupt_ids: Sequence[str]) -> dict[tuple[str, str], Decision]:
        """The decisions on these interrupts, by thread and interrupt."""
        rows = self._file.read(
            "SELECT * FROM decisions WHERE interrupt_id IN (SELECT value FROM json_each(?))",
            (json.dumps(interrupt_ids),),
        )
        return {(d.thread_id, d.interrupt_id): d for d in map(_decision, rows)}

    def admitted_by(self, rules: Sequence[Rule], policy: Policy) -> list[Decision]:
        """The recent decisions that would not have been asked for, had `rules` been in place."""
        patterns = [rule.pattern for rule in rules]
        key = "bash" if rules[0].key == "exactBash" else rules[0].key
        # The new rules go where they are found first, so the verdict names them if they match.
        old = [*policy.config.allow.get(key, ()), *policy.saved.allow.get(key, ())]
        denied = [*policy.config.deny.get(key, ()), *policy.saved.deny.get(key, ())]
        widened = Policy(
            "interactive",
            RuleSet({rules[0].key: patterns}),
            RuleSet({key: old}, {key: denied}),
            policy.dialect,
        )
        past = (d for pattern in patterns for d in self.search(pattern, REPLAYED_DECISIONS))
        return [
            decision
            for decision in {
                (d.interrupt_id, d.decided_at): d for d in past if d.key == key
            }.values()
            if (verdict := widened.check(key, decision.candidate)).decision == "allow"
            and any(entry.source == "config" for entry in verdict.deciding)
        ]

    def _stored(self, decision: Decision) -> dict[str, str]:
        fields = asdict(decision) | {"rules": dump_json(decision.rules)}
        texts = {name: self._file.storable(text) for name, text in fields.items()}
        return texts | {name: texts[name][:MAX_ASKED_CHARS] for name in ("asked", "candidate")}


def _insert(connection: Connection, texts: dict[str, str]) -> int:
    names, marks = ", ".join(texts), ", ".join(f":{name}" for name in texts)
    row = connection.execute(f"INSERT INTO decisions ({names}) VALUES ({marks})", texts).lastrowid
    assert row is not None
    return row


def _decision(row: Row) -> Decision:
    # A read does not migrate, so an older journal lacks the later columns.
    fields = {name: value for name, value in dict(row).items() if name in Decision.__slots__}
    return Decision(**fields | {"rules": json.loads(row["rules"])})
