"""The candidates in the order of review."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from b4tui.core.memory.identity import KeysOf, identity_of
from b4tui.core.memory.records import Record


class QueuedCandidate(NamedTuple):
    record: Record
    group: tuple[Record, ...]
    """It and its rivals: the candidates about the same thing."""

    @property
    def rivals(self) -> list[Record]:
        return [other for other in self.group if other is not self.record]


def oldest_first(records: Iterable[Record]) -> list[Record]:
    """The order to approve in, so that the latest word on a thing is the one that stays."""
    return sorted(records, key=lambda record: (record.created_at, record.id))


def in_review_order(candidates: Iterable[Record], keys_of: KeysOf) -> list[QueuedCandidate]:
    """Oldest first, with rivals side by side."""
    groups: dict[object, list[Record]] = {}
    for record in oldest_first(candidates):
        is_fact = record.kind == "semantic"
        key = identity_of(record, keys_of(record.namespace)) if is_fact else record.id
        groups.setdefault(key, []).append(record)
    return [
        QueuedCandidate(record, group) for group in map(tuple, groups.values()) for record in group
    ]
