"""Reading the decision log: what was asked, and how it was answered."""

from __future__ import annotations

import json
from collections.abc import Sequence
from sqlite3 import Row

from b4tui.core.approvals.decision_record import Decision, DecisionWriter
from b4tui.core.permissions.rules import Policy, Rule, RuleSet

__all__ = ["Decision", "DecisionLog"]

REPLAYED_DECISIONS = 500
# The index is of trigrams, so it cannot find a shorter word.
_INDEXED_CHARS = 3


class DecisionLog(DecisionWriter):
    """Every call blocks."""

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


def _decision(row: Row) -> Decision:
    fields = {name: row[name] for name in Decision.__slots__}
    return Decision(**fields | {"rules": json.loads(row["rules"])})
