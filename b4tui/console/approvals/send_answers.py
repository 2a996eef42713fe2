"""Sending a full ballot, so that each call runs or does not exactly as it was answered.

B4 runs each gate again on a resume, rules first. So any allow rule that is in place by then
overrules a denial: one saved from the same ballot, or one that came while the prompt waited.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from b4tui.client.errors import ClientError, RefusedError, UnreachableError
from b4tui.console.approvals.decision_log import Decision, DecisionLog
from b4tui.console.approvals.pending import pending_prompts
from b4tui.console.approvals.staged_answers import StagedAnswer, StagedAnswers
from b4tui.console.rules.rule_change_log import RuleChange
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.rules.rule_state import RuleState, explain
from b4tui.console.session.services import Services
from b4tui.console.threads.run_follower import Follower
from b4tui.core.approvals.grants import SqliteGrantStore
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error, StoreError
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
    """The prompts will never take an answer, so only a new message moves the thread on."""


async def resume(
    services: Services,
    follower: Follower,
    thread_id: str,
    route: str,
    staged_answers: StagedAnswers,
) -> None:
    """Log the answers, save their rules and send them. A refusal leaves neither behind."""
    client = await services.connection.client()
    rule_service, log = RuleService.of(services), DecisionLog(services.journal.file)
    choices, rules = await asyncio.to_thread(_prepare, rule_service, staged_answers)
    # A rule that is in place before the answer arrives also covers the rest of this run.
    save_first = (
        bool(rules)
        and all(choice.answer != "deny" for choice in choices)
        and await _can_be_answered(services, client, thread_id, staged_answers.prompts)
    )
    decisions = [
        Decision.of(thread_id, route, c.prompt, c.answer, c.rules) for c in staged_answers.choices
    ]
    rows = await _write_ahead(services, log, decisions)
    saved = RuleChange()
    try:
        if rule_service and save_first:
            saved = await asyncio.to_thread(rule_service.change, rules)
    except B4Error:
        services.record(log.withdraw, rows)
        raise
    answers: list[tuple[ApprovalRequest, Answer]] = [
        (choice.prompt, choice.answer) for choice in choices
    ]
    try:
        await follower.follow(client, thread_id, client.resume(thread_id, route, answers))
    except (RefusedError, UnreachableError) as error:
        unsaved = ""
        if not follower.accepted:
            services.record(log.withdraw, rows)
            await _retract(rule_service, saved)
            unsaved = " No rule was saved." if any(c.rules for c in choices) else ""
        if not isinstance(error, RefusedError):
            raise
        await follower.catch_up(thread_id)
        kind = UnanswerableError if error.code in _UNANSWERABLE else B4Error
        raise kind(_GRANT_ADVICE.get(error.code or "", str(error)) + unsaved) from error
    if failure := await _why_still_waiting(follower, client, thread_id, staged_answers.prompts):
        # Only the Python runtime stores an answer before the call starts.
        never_ran = services.target.app is not None and services.target.app.kind == "python"
        if never_ran:
            services.record(log.erase, decisions)
            await _retract(rule_service, saved)
        await follower.catch_up(thread_id)
        raise B4Error(f"{_NO_EFFECT if never_ran else _MAY_HAVE_RUN}: {failure}")
    if rule_service and rules and not save_first:
        await asyncio.to_thread(rule_service.change, rules)


async def _can_be_answered(
    services: Services, client: AgentClient, thread_id: str, prompts: Sequence[ApprovalRequest]
) -> bool:
    """As far as can be told. A rule saved for a moment could overrule another client's denial."""
    pending = await pending_prompts(services, client, thread_id)
    if pending is not None and {p.id for p in pending} != {p.id for p in prompts}:
        return False
    store = SqliteGrantStore(services.target.local_app)
    grants = [await asyncio.to_thread(store.get, thread_id, p.id) for p in prompts if p.grant]
    return all(grant is None or grant.state(now_iso()) == "outstanding" for grant in grants)


async def _write_ahead(
    services: Services, log: DecisionLog, decisions: Sequence[Decision]
) -> list[int]:
    """A journal that is out of order is reported, and holds up no answer."""
    try:
        return await services.on_disk(log.add, decisions)
    except StoreError as error:
        services.failed.emit(error)
        return []


async def _retract(rule_service: RuleService | None, saved: RuleChange) -> None:
    if rule_service and saved:
        await asyncio.to_thread(rule_service.retract, saved)


async def _why_still_waiting(
    follower: Follower, client: AgentClient, thread_id: str, prompts: Sequence[ApprovalRequest]
) -> str:
    """Empty unless the runtime failed or died before it had stored the answers."""
    # An app's own `interrupt()` can ask a second question under the same id.
    answered = {prompt.id for prompt in prompts if prompt.kind != "other"}
    if not (failure := follower.outcome.error):
        lost = any(prompt.id in answered for prompt in follower.transcript.prompts)
        return "the connection was lost." if lost else ""
    try:
        return failure if await client.pending_prompts(thread_id) else ""
    except ClientError:
        return ""


def _prepare(
    rule_service: RuleService | None, staged_answers: StagedAnswers
) -> tuple[list[StagedAnswer], list[Entry]]:
    """Clear the way for the denials. Returns what to send, and the rules that are ours to save."""
    choices = staged_answers.choices
    denials = [choice for choice in choices if choice.answer == "deny"]
    if rule_service is None:
        return _left_to_the_runtime(choices, denials), []
    if revoked := [entry for choice in denials for entry in choice.revoke]:
        rule_service.change(remove=revoked)
    state = rule_service.state()
    if rule_service.dialect == "prefix":
        _refuse_if_overruled(rule_service, state, staged_answers, denials)
    if not state.console_saves:
        return _left_to_the_runtime(choices, denials), []
    sent = [replace(c, answer="once") if c.answer == "always" else c for c in choices]
    return sent, [Entry("allow", r.key, r.pattern) for choice in choices for r in choice.rules]


def _left_to_the_runtime(
    choices: Sequence[StagedAnswer], denials: Sequence[StagedAnswer]
) -> list[StagedAnswer]:
    """The runtime saves "always" in mid-resume, where it could admit a denied call beside it."""
    gates = [gate for denial in denials if (gate := denial.prompt.gate)]
    for rule in (rule for choice in choices for rule in choice.rules):
        policy = Policy("interactive", RuleSet({rule.key: [rule.pattern]}), dialect="prefix")
        if any(policy.check(gate.key, gate.pattern).decision == "allow" for gate in gates):
            raise B4Error(
                f'Nothing was sent: the rule "{rule.pattern}" would also run a call that you '
                "denied. Answer once instead of always."
            )
    return list(choices)


def _refuse_if_overruled(
    rule_service: RuleService,
    state: RuleState,
    staged_answers: StagedAnswers,
    denials: Sequence[StagedAnswer],
) -> None:
    for prompt in (denial.prompt for denial in denials):
        if (gate := prompt.gate) is None or not prompt.allow_always:
            continue
        verdict = rule_service.test(state, gate.key, gate.pattern)
        if verdict.decision != "allow":
            continue
        del staged_answers.staged[prompt.id]
        admitting = list(state.policy.matching("allow", gate.key, gate.pattern))
        if verdict.deciding and all(entry.source == "saved" for entry in admitting):
            staged_answers.overruled[prompt.id] = admitting
        raise B4Error(
            "The denial was not sent: B4 would run the call anyway, since it is now allowed "
            f"({'; '.join(explain(verdict, gate.key, state))}). Remove that first."
        )
