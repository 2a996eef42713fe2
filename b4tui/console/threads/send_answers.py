"""Sending a thread's answers, so that each call runs or does not exactly as it was answered.

B4 runs each gate again on a resume, rules first. So any allow rule that is in place by then
overrules a denial: one saved from the same answers, or one that came while the request waited.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from b4tui.client.errors import RefusedError, UnreachableError, UnsupportedError
from b4tui.console.approvals.staged_answers import StagedAnswer, StagedAnswers
from b4tui.console.rules.rule_change_log import RuleChange
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.session.services import Services
from b4tui.console.threads.run_follower import Follower
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.approvals.grants import SqliteGrantStore
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.permissions.rule_state import RuleState, explain
from b4tui.core.permissions.rules import Entry, Policy, RuleSet

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient

_START_OVER = "It can take no answer, not even a denial. Send a new message to move on."
_GRANT_ADVICE = {
    "grant_expired": f"This prompt's grant has expired, so the call did not run. {_START_OVER}",
    "grant_unavailable": f"This prompt has no grant, and the app now requires one. {_START_OVER}",
    "grant_consumed": (
        "This prompt's grant was spent by an earlier answer, whose run may have been cut off. "
        "Check whether the call took effect, then send a new message to move on."
    ),
    "grant_invalid": "The runtime no longer knows this grant. Answer again, or send a new message.",
    "grant_required": "The runtime wants a grant that it did not give. Send a new message.",
    "stale_interrupt": "This prompt was answered elsewhere, or the thread has moved past it.",
    "interrupt_set_mismatch": "The thread's prompts have changed. Answer the ones shown now.",
    "malformed_checkpoint": f"B4 cannot address what this thread waits for. {_START_OVER}",
    "resume_in_progress": "Another client answered first, and its answer stands.",
}
_UNANSWERABLE = (
    "grant_expired",
    "grant_unavailable",
    "grant_consumed",
    "grant_required",
    "malformed_checkpoint",
)
_NO_EFFECT = "The answer did not take effect"
_MAY_HAVE_RUN = "The call may have run, though its prompt waits again"


class UnanswerableError(B4Error):
    """The requests will never take an answer, so only a new message moves the thread on."""


class OverruledError(B4Error):
    """A denial was not sent, because a rule would run the call anyway."""

    def __init__(self, message: str, request_id: str, removable: Sequence[Entry]) -> None:
        super().__init__(message)
        self.request_id, self.removable = request_id, removable


async def resume(
    services: Services, follower: Follower, thread_id: str, route: str, answers: StagedAnswers
) -> None:
    """Log the answers, save their rules and send them. A refusal leaves neither behind."""
    client = await services.connection.client()
    rule_service, log = RuleService.of(services), DecisionLog(services.journal.file)
    given = [answers.staged[request.id] for request in answers.requests]
    sent, rules = await asyncio.to_thread(_prepare, rule_service, given)
    # A rule that is in place before the answer arrives also covers the rest of this run.
    save_first = (
        bool(rules)
        and all(staged.answer != "deny" for staged in sent)
        and await _can_be_answered(services, client, thread_id, answers.requests)
    )
    decisions = [Decision.of(thread_id, route, s.request, s.full, s.rules) for s in given]
    rows = await _write_ahead(services, log, decisions)
    saved = RuleChange()
    try:
        if rule_service and save_first:
            saved = await asyncio.to_thread(rule_service.change, rules)
    except B4Error:
        services.record(log.withdraw, rows)
        raise
    pairs = [(s.request, s.full) for s in sent]
    try:
        await follower.follow(client, thread_id, client.resume(thread_id, route, pairs))
    except (RefusedError, UnreachableError) as error:
        unsaved = ""
        if not follower.accepted:
            services.record(log.withdraw, rows)
            await _retract(rule_service, saved)
            unsaved = " No rule was saved." if any(s.rules for s in sent) else ""
        if not isinstance(error, RefusedError):
            raise
        await follower.catch_up(thread_id)
        kind = UnanswerableError if error.code in _UNANSWERABLE else B4Error
        raise kind(_GRANT_ADVICE.get(error.code or "", str(error)) + unsaved) from error
    if failure := await _why_still_waiting(follower, client, thread_id, answers.requests):
        never_ran = services.target.traits.stores_answers_first
        if never_ran:
            services.record(log.erase, decisions)
            await _retract(rule_service, saved)
        await follower.catch_up(thread_id)
        raise B4Error(f"{_NO_EFFECT if never_ran else _MAY_HAVE_RUN}: {failure}")
    if rule_service and rules and not save_first:
        await asyncio.to_thread(rule_service.change, rules)


async def _can_be_answered(
    services: Services, client: AgentClient, thread_id: str, requests: Sequence[ApprovalRequest]
) -> bool:
    """Whether the requests still seem to take an answer, so that a rule may be saved first.

    A rule that is saved for only a moment could overrule another client's denial.
    """
    with suppress(UnsupportedError):
        if {p.id for p in await client.pending_prompts(thread_id)} != {p.id for p in requests}:
            return False
    store = SqliteGrantStore(services.target.local_app)
    grants = [await asyncio.to_thread(store.get, thread_id, p.id) for p in requests if p.grant]
    return all(grant is None or grant.state(now_iso()) == "outstanding" for grant in grants)


async def _write_ahead(
    services: Services, log: DecisionLog, decisions: Sequence[Decision]
) -> list[int]:
    """Log the decisions before they are sent. A broken journal is reported, and stops nothing."""
    try:
        return await services.on_disk(log.add, decisions)
    except StoreError as error:
        services.failed.emit(error)
        return []


async def _retract(rule_service: RuleService | None, saved: RuleChange) -> None:
    if rule_service and saved:
        await asyncio.to_thread(rule_service.retract, saved)


async def _why_still_waiting(
    follower: Follower, client: AgentClient, thread_id: str, requests: Sequence[ApprovalRequest]
) -> str:
    """The failure that kept the runtime from storing the answers, or "" if there was none."""
    # An app's own `interrupt()` can ask a second question under the same id.
    answered = {request.id for request in requests if request.kind != "other"}
    if not (failure := follower.outcome.error):
        lost = any(request.id in answered for request in follower.transcript.requests)
        return "the connection was lost." if lost else ""
    try:
        return failure if await client.pending_prompts(thread_id) else ""
    except B4Error:
        return ""


def _prepare(
    rule_service: RuleService | None, given: Sequence[StagedAnswer]
) -> tuple[list[StagedAnswer], list[Entry]]:
    """Clear the way for the denials. Returns what to send, and the rules that are ours to save."""
    denials = [staged for staged in given if staged.answer == "deny"]
    if rule_service is None:
        return _left_to_the_runtime(given, denials), []
    if revoked := [entry for staged in denials for entry in staged.revoke]:
        rule_service.change(remove=revoked)
    state = rule_service.state()
    if rule_service.traits.owns_rule_file:
        _refuse_if_overruled(rule_service, state, denials)
    if not state.console_saves:
        return _left_to_the_runtime(given, denials), []
    sent = [replace(s, answer="once") if s.answer == "always" else s for s in given]
    return sent, [Entry("allow", r.key, r.pattern) for staged in given for r in staged.rules]


def _left_to_the_runtime(
    given: Sequence[StagedAnswer], denials: Sequence[StagedAnswer]
) -> list[StagedAnswer]:
    """The answers as given, unless a rule that the runtime saves would run a denied call."""
    gates = [gate for denial in denials if (gate := denial.request.gate)]
    for rule in (rule for staged in given for rule in staged.rules):
        policy = Policy("interactive", RuleSet({rule.key: [rule.pattern]}), dialect="prefix")
        if any(policy.check(gate.key, gate.pattern).decision == "allow" for gate in gates):
            raise B4Error(
                f'Nothing was sent: the rule "{rule.pattern}" would also run a call that you '
                "denied. Answer once instead of always."
            )
    return list(given)


def _refuse_if_overruled(
    rule_service: RuleService, state: RuleState, denials: Sequence[StagedAnswer]
) -> None:
    for request in (denial.request for denial in denials):
        if (gate := request.gate) is None or not request.allow_always:
            continue
        verdict = rule_service.test(state, gate.key, gate.pattern)
        if verdict.decision != "allow":
            continue
        admitting = list(state.policy.matching("allow", gate.key, gate.pattern))
        removable = verdict.deciding and all(entry.source == "saved" for entry in admitting)
        raise OverruledError(
            "The denial was not sent: B4 would run the call anyway, since it is now allowed "
            f"({'; '.join(explain(verdict, gate.key, state))}). Remove that first.",
            request.id,
            admitting if removable else (),
        )
