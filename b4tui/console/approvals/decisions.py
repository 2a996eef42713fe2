"""The decision log: what was asked, and how it was answered from here."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from sqlite3 import Row
from typing import TYPE_CHECKING

from b4tui.console.journal_file import JournalFile
from b4tui.core.clock import now_iso
from b4tui.core.jsontext import JsonObject, dump_json
from b4tui.core.permissions.rules import Policy, Rule, RuleSet

if TYPE_CHECKING:
    from b4tui.console.approvals.ballot import Choice

MAX_ASKED_CHARS = 10_000
REPLAYED_DECISIONS = 500
# The index is of trigrams, so it cannot find a shorter word.
_INDEXED_CHARS = 3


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
    def of(cls, thread_id: str, route: str, choice: Choice) -> Decision:
        prompt, gate = choice.prompt, choice.prompt.gate or Rule("", "")
        return cls(
            now_iso(),
            thread_id,
            route,
            prompt.id,
            prompt.kind,
            gate.key,
            gate.pattern,
            prompt.summary,
            choice.answer,
            [rule.pattern for rule in choice.rules],
        )

    def to_json(self) -> JsonObject:
        fields = asdict(self)
        names = {"decided_at": "decidedAt", "thread_id": "threadId", "interrupt_id": "interruptId"}
        return {names.get(name, name): value for name, value in fields.items()}


class DecisionLog:
    """Every call blocks."""

    def __init__(self, file: JournalFile) -> None:
        self._file = file

    def add(self, decisions: Sequence[Decision]) -> None:
        with self._file.transaction() as connection:
            for decision in decisions:
                fields = asdict(decision) | {"rules": dump_json(decision.rules)}
                texts = {name: self._file.storable(text) for name, text in fields.items()}
                texts |= {name: texts[name][:MAX_ASKED_CHARS] for name in ("asked", "candidate")}
                names, marks = ", ".join(texts), ", ".join(f":{name}" for name in texts)
                connection.execute(f"INSERT INTO decisions ({names}) VALUES ({marks})", texts)

    def withdraw(self, decisions: Sequence[Decision]) -> None:
        """They are logged before they are sent, so that a crash loses none. These were refused."""
        with self._file.transaction() as connection:
            connection.executemany(
                "DELETE FROM decisions WHERE interrupt_id = ? AND decided_at = ?",
                [(self._file.storable(d.interrupt_id), d.decided_at) for d in decisions],
            )

    def search(self, query: str = "", limit: int | None = None) -> list[Decision]:
        """Those that hold every word, newest first."""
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
        """By thread and interrupt."""
        rows = self._file.read(
            "SELECT * FROM decisions WHERE interrupt_id IN (SELECT value FROM json_each(?))",
            (json.dumps(interrupt_ids),),
        )
        return {(d.thread_id, d.interrupt_id): d for d in map(_decision, rows)}

    def admitted_by(self, rules: Sequence[Rule], policy: Policy) -> list[Decision]:
        """Of the latest prompts that hold a rule's words, those that it would have spared."""
        key, patterns = rules[0].key, [rule.pattern for rule in rules]
        # The new rules go where they are found first, so the verdict names them if they match.
        old = [*policy.config.allow.get(key, ()), *policy.saved.allow.get(key, ())]
        denied = [*policy.config.deny.get(key, ()), *policy.saved.deny.get(key, ())]
        widened = Policy(
            "interactive",
            RuleSet({key: patterns}),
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


def _decision(row: Row) -> Decision:
    fields = {name: row[name] for name in Decision.__slots__}
    return Decision(**fields | {"rules": json.loads(row["rules"])})
