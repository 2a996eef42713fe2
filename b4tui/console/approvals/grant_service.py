"""The grants that the runtime has issued, in plain words. No token or hash leaves this module."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from b4tui.console.approvals.decision_log import DecisionLog
from b4tui.console.journal.thread_notes import Journal
from b4tui.console.stores import CustomStore, Stores
from b4tui.console.stores.thread_rows import list_threads
from b4tui.core.approvals.grants import Grant, GrantState, SqliteGrantStore
from b4tui.core.clock import iso, now_iso
from b4tui.core.errors import B4Error
from b4tui.core.text.characters import has_words
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import countdown

DEFAULT_RETENTION_MS = 7 * 86_400_000
# A custom store lists grants only by thread, so those of this many latest threads are shown.
CUSTOM_THREADS = 100

MEANINGS: dict[GrantState, str] = {
    "outstanding": "It can still take an answer.",
    "expired": "It takes no answer, not even a denial. A new message moves its thread on.",
    "consumed": "It was answered. The run is still going on, or was cut off.",
    "answered": "It was answered, and the turn finished.",
    "superseded": "The thread moved past it unanswered. B4 also leaves a spare one at each resume.",
}
_FIELDS = {
    "threadId": "thread_id",
    "interruptId": "interrupt_id",
    "checkpointNs": "checkpoint_ns",
    "issuedAt": "issued_at",
    "expiresAt": "expires_at",
    "consumedAt": "consumed_at",
    "consumedDecision": "consumed_decision",
    "voidedAt": "voided_at",
    "consumedBy": "consumed_by",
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
        fields = {name: getattr(self.grant, field) for name, field in _FIELDS.items()}
        return fields | {"state": self.state, "asked": self.asked or None}


class GrantService:
    """Every call blocks."""

    def __init__(self, stores: Stores, journal: Journal) -> None:
        self._stores = stores
        self._journal = journal
        self._file = SqliteGrantStore(stores.app)

    @property
    def mode(self) -> str:
        return str(self._stores.reading().approvals.get("grants", "off"))

    def lines(self, limit: int | None = None) -> list[GrantLine]:
        """Newest first."""
        custom = self._stores.custom("grants")
        grants = self._from_custom(custom)[:limit] if custom else self._file.list_recent(limit)
        known = DecisionLog(self._journal.file).about([grant.interrupt_id for grant in grants])
        decisions = (known.get((grant.thread_id, grant.interrupt_id)) for grant in grants)
        return [GrantLine(g, d.asked if d else "") for g, d in zip(grants, decisions, strict=True)]

    def cutoff(self, retention_ms: int | None = None) -> str:
        """Grants voided before this may be pruned."""
        if retention_ms is None:
            settings = self._stores.reading().approvals
            retention_ms = settings.get("grantRetentionMs", DEFAULT_RETENTION_MS)
        if not isinstance(retention_ms, int) or not 0 < retention_ms <= 365 * 86_400_000:
            raise B4Error("approvals.grantRetentionMs must be a whole number, up to a year in ms.")
        return iso(datetime.now(UTC) - timedelta(milliseconds=retention_ms))

    def count_prunable(self, before: str) -> int | None:
        """None for a custom store, which cannot count."""
        return None if self._stores.custom("grants") else self._file.count_prunable(before=before)

    def prune(self, before: str) -> int:
        if custom := self._stores.custom("grants"):
            return int(custom.call("prune", {"before": before}))
        return self._file.prune(before=before)

    def _from_custom(self, store: CustomStore) -> list[Grant]:
        threads = list_threads(self._stores, CUSTOM_THREADS)
        grants = [
            Grant(token_hash="", **{field: record.get(name) for name, field in _FIELDS.items()})
            for thread in threads
            for record in store.call("listForThread", thread.thread_id)
        ]
        return sorted(grants, key=lambda grant: grant.issued_at, reverse=True)
