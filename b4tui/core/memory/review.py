"""Approving and rejecting candidates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple

from b4tui.core.errors import B4Error
from b4tui.core.memory.b4_formats import ids
from b4tui.core.memory.b4_formats.javascript import stringify
from b4tui.core.memory.changes import Draft
from b4tui.core.memory.identity import Facts, KeysOf
from b4tui.core.memory.records import Record, oldest_first
from b4tui.core.memory.reflection_progress import keep_watermarks
from b4tui.core.memory.rows import Row
from b4tui.core.text.json_text import JsonObject

Action = Literal["activated", "deduped", "superseded"]


class NotCandidateError(B4Error):
    """Only a candidate can be approved or rejected."""


class Effect(NamedTuple):
    """What approving a candidate does."""

    action: Action
    other: Record | None = None
    """The active fact that it repeats or replaces, as that was."""

    @property
    def outline(self) -> tuple[Action, str | None]:
        return self.action, self.other.id if self.other else None


class Approval(NamedTuple):
    candidate: Record
    effect: Effect
    record: Record
    """The record that is active as a result."""

    def to_json(self) -> JsonObject:
        """The body of B4's approve endpoint."""
        action, other = self.effect
        replaced = [other.to_json()] if other and action == "superseded" else []
        return {"record": self.record.to_json(), "action": action, "superseded": replaced}


def effect_of(candidate: Record, facts: Facts, now: str) -> Effect:
    match = facts.match(candidate)
    if match is None:
        return Effect("activated")
    # Dropping a candidate as the duplicate of an expired fact would leave nothing to recall.
    repeats = stringify(match.data) == stringify(candidate.data) and not match.expired(now)
    return Effect("deduped" if repeats else "superseded", match)


def approve(draft: Draft, record_ids: Sequence[str], keys_of: KeysOf, now: str) -> list[Approval]:
    """Approve candidates, oldest first, so that the newest of any rivals stays active."""
    candidates = _only_candidates(oldest_first(_records(draft, record_ids)))
    facts = Facts(draft, keys_of, candidates)
    draft.load(match.id for match in map(facts.match, candidates) if match)
    return [activate(draft, candidate, facts, now) for candidate in candidates]


def activate(draft: Draft, candidate: Record, facts: Facts, now: str) -> Approval:
    if candidate.kind == "procedural":
        raise B4Error(f"{candidate.id} is procedural, a kind that B4 cannot approve. Reject it.")
    action, other = effect = effect_of(candidate, facts, now)
    if other:
        draft.rely_on(other)
    if other and action == "deduped":
        draft.delete(candidate.id)
        return Approval(candidate, effect, other)
    draft.update(candidate.id, {"status": "active", "updated_at": now})
    if other:
        draft.supersede(other.id, candidate.id)
        facts.remove(other)
    record = draft.require(candidate.id).record
    if record.kind == "semantic":
        facts.add(record)
    return Approval(candidate, effect, record)


def reject(draft: Draft, record_ids: Sequence[str], now: str) -> list[Record]:
    candidates = _only_candidates(_records(draft, record_ids))
    forget(draft, record_ids, now)
    return candidates


def forget(draft: Draft, record_ids: Sequence[str], now: str) -> list[Row]:
    """Delete records of any status, even damaged ones. What they replaced stays superseded."""
    draft.load(record_ids)
    rows = [draft.require(id) for id in dict.fromkeys(record_ids)]
    for row in rows:
        draft.delete(row.id)
    keep_watermarks(draft, rows, now)
    return rows


def fact_ids(namespace: str, data: JsonObject) -> Iterator[str]:
    """The ids to try for a fact: B4's first, then others in case an earlier record has it."""
    yield ids.remembered(namespace, data)
    for again in count(1):
        yield ids.remembered(namespace, data, str(again))


def _records(draft: Draft, record_ids: Sequence[str]) -> list[Record]:
    draft.load(record_ids)
    return [draft.require(id).record for id in dict.fromkeys(record_ids)]


def _only_candidates(records: list[Record]) -> list[Record]:
    for record in records:
        if record.status != "candidate":
            raise NotCandidateError(
                f"{record.id} is {record.status}, not a candidate. "
                "To delete it, use `b4tui memory forget`."
            )
    return records
