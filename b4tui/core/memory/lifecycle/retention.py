"""Pruning: deleting expired records, and the episodes beyond a namespace's cap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from b4tui.core.memory.changes import Draft
from b4tui.core.memory.records import Record, in_event_order
from b4tui.core.memory.review import forget
from b4tui.core.memory.store import Pruned


class Due(NamedTuple):
    expired: list[Record]
    over_cap: list[Record]

    @property
    def counts(self) -> Pruned:
        return Pruned(len(self.expired), len(self.over_cap))


def due(records: Iterable[Record], now: str, cap: int | None) -> Due:
    """The records to prune. `records` must have all the expired and episodic ones in scope.

    The cap passes over candidates, which nobody has seen, and summaries, which are the only copy.
    """
    expired: list[Record] = []
    episodes: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.expired(now):
            expired.append(record)
        elif record.kind == "episodic" and record.status != "candidate" and not record.derived_from:
            episodes[record.namespace].append(record)
    if cap is None:
        return Due(expired, [])
    surplus = (in_event_order(group, newest_first=True)[cap:] for group in episodes.values())
    return Due(expired, [record for group in surplus for record in group])


def prune(draft: Draft, found: Due, now: str) -> Due:
    records = [*found.expired, *found.over_cap]
    draft.load(record.id for record in records)
    for record in records:
        draft.rely_on(record)
    forget(draft, [record.id for record in records], now)
    return found
