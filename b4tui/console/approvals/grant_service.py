"""The grants that the runtime has issued, in plain words. No token or hash leaves this module."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from b4tui.console.journal.thread_notes import Journal
from b4tui.console.stores import Stores
from b4tui.core.approvals.decision_log import DecisionLog
from b4tui.core.approvals.grants import JSON_FIELDS, Grant, GrantState
from b4tui.core.clock import iso, now_iso
from b4tui.core.errors import B4Error
from b4tui.core.text.characters import has_words
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import countdown

DEFAULT_RETENTION_MS = 7 * 86_400_000

MEANINGS: dict[GrantState, str] = {
    "outstanding": "It can still take an answer.",
    "expired": "It takes no answer, not even a denial. A new message moves its thread on.",
    "consumed": "It was answered. The run is still going on, or was cut off.",
    "answered": "It was answered, and the turn finished.",
    "superseded": "The thread moved past it unanswered. B4 also leaves a spare one at each resume.",
}


@dataclass(frozen=True)
class GrantLine:
    grant: Grant
    asked: str
    """What it was for, if it was answered from here."""

    @property
    def state(self) -> GrantState:
        return self.grant.state(now_iso())

    @property
    def standing(self) -> str:
        """The state, with the answer or the time that is left."""
        grant, state = self.grant, self.state
        if state == "outstanding" and grant.expires_at:
            left = datetime.fromisoformat(grant.expires_at) - datetime.now(UTC)
            return f"expires in {countdown(left.total_seconds())}"
        return f"{state} {grant.consumed_decision}" if grant.consumed_decision else state

    def matches(self, query: str) -> bool:
        return has_words(f"{self.standing} {self.grant.thread_id} {self.asked}", query)

    def to_json(self) -> JsonObject:
        fields = {name: getattr(self.grant, field) for name, field in JSON_FIELDS.items()}
        return fields | {"state": self.state, "asked": self.asked or None}


class GrantService:
    """Listing and pruning grants. Every call blocks."""

    def __init__(self, stores: Stores, journal: Journal) -> None:
        self._stores = stores
        self._journal = journal

    @property
    def mode(self) -> str:
        return str(self._stores.summary().approvals.get("grants", "off"))

    def lines(self, limit: int | None = None) -> list[GrantLine]:
        """The grants, newest first."""
        grants = self._stores.grants().list_recent(limit)
        known = DecisionLog(self._journal.file).about([grant.interrupt_id for grant in grants])
        decisions = (known.get((grant.thread_id, grant.interrupt_id)) for grant in grants)
        return [GrantLine(g, d.asked if d else "") for g, d in zip(grants, decisions, strict=True)]

    def cutoff(self, retention_ms: int | None = None) -> str:
        """The time before which a voided grant may be pruned."""
        if retention_ms is None:
            settings = self._stores.summary().approvals
            retention_ms = settings.get("grantRetentionMs", DEFAULT_RETENTION_MS)
        if not isinstance(retention_ms, int) or not 0 < retention_ms <= 365 * 86_400_000:
            raise B4Error("approvals.grantRetentionMs must be a whole number, up to a year in ms.")
        return iso(datetime.now(UTC) - timedelta(milliseconds=retention_ms))

    def count_prunable(self, before: str) -> int | None:
        return self._stores.grants().count_prunable(before=before)

    def prune(self, before: str) -> int:
        return self._stores.grants().prune(before=before)
