"""The life of an approval grant: issued with a request, spent by its answer, voided, swept."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Collection, Sequence

from b4tui.core.approvals.grants import Grant, hash_token, new_token
from b4tui.core.clock import now_iso
from b4tui.core.config.model import Approvals
from b4tui.core.memory.b4_formats.times import shift
from b4tui.runtime.approvals.resume_entries import ResumeEntry
from b4tui.runtime.auth.caller import current_caller
from b4tui.runtime.errors import RequestError
from b4tui.sdk.stores import GrantStore

SWEEP_INTERVAL_S = 3600

logger = logging.getLogger(__name__)


class Grants:
    """An app's grants. Every method blocks, and none touches the store while grants are off."""

    def __init__(self, settings: Approvals, store: GrantStore) -> None:
        self._settings = settings
        self._store = store
        self._swept_at = -math.inf
        self.are_on = settings.grants != "off"

    def issue(self, thread_id: str, interrupt_id: str) -> str | None:
        """The token that the request's answer must echo."""
        if not self.are_on:
            return None
        token, now, ttl = new_token(), now_iso(), self._settings.grant_ttl_ms
        expiry = None if ttl is None else shift(now, ttl)
        self._store.issue(Grant(thread_id, interrupt_id, "", hash_token(token), now, expiry))
        return token

    def verify(self, thread_id: str, entries: Sequence[ResumeEntry]) -> list[ResumeEntry]:
        """The entries that have a grant to spend. If any is wrong, raises and spends none."""
        if not self.are_on:
            return []
        return [entry for entry in entries if self._is_granted(thread_id, entry)]

    def spend(self, thread_id: str, entries: Sequence[ResumeEntry]) -> None:
        principal = current_caller().principal
        # In one order, so that of two processes the one that wins the first grant wins them all.
        for entry in sorted(entries, key=lambda entry: entry.interrupt_id):
            outcome, grant = self._store.consume(
                thread_id=thread_id,
                interrupt_id=entry.interrupt_id,
                decision=entry.answer or "once",
                at=now_iso(),
                by=principal.id if principal else None,
            )
            if outcome != "consumed":
                raise _unusable(grant)

    def settle(self, thread_id: str, waiting: Collection[str]) -> None:
        """Void the grants that the thread has moved past. A failure here must not fail the turn."""
        if not self.are_on:
            return
        now = now_iso()
        try:
            self._store.void_outstanding(thread_id=thread_id, keep_interrupt_ids=waiting, at=now)
            if time.monotonic() - self._swept_at >= SWEEP_INTERVAL_S:
                self._swept_at = time.monotonic()
                self._store.prune(before=shift(now, -self._settings.grant_retention_ms))
        except Exception:
            logger.exception("Could not tidy the approval grants")

    def _is_granted(self, thread_id: str, entry: ResumeEntry) -> bool:
        required = self._settings.grants == "required"
        grant = self._store.get(thread_id, entry.interrupt_id)
        if grant is None:
            if required:
                raise _unusable(None)
            return False
        if entry.grant is None and required:
            raise RequestError(400, "Send the prompt's grant with its answer", "grant_required")
        if entry.grant is None or not grant.accepts(entry.grant):
            raise RequestError(403, "This is not the prompt's grant", "grant_invalid")
        if grant.state(now_iso()) != "outstanding":
            raise _unusable(grant)
        return True


def _unusable(grant: Grant | None) -> RequestError:
    retry = "Send a message to close the prompt"
    if grant is None:
        return RequestError(409, f"The prompt has no grant. {retry}", "grant_unavailable")
    if grant.voided_at:
        return RequestError(409, "The thread has moved past this prompt", "stale_interrupt")
    if grant.consumed_at:
        details = {"consumedAt": grant.consumed_at, "consumedDecision": grant.consumed_decision}
        return RequestError(409, "The prompt was answered already", "grant_consumed", **details)
    return RequestError(409, f"The prompt's grant has expired. {retry}", "grant_expired")
