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
from b4tui.console.approvals.ballot import Ballot, Choice
from b4tui.console.approvals.decisions import Decision, DecisionLog
from b4tui.console.follower import Follower
from b4tui.console.rules.book import RuleBook
from b4tui.console.rules.state import RuleState, explain
from b4tui.console.services import Services
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rules import Entry, Policy, RuleSet
from b4tui.core.prompts import Answer, Prompt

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
    "resume_in_progress": "Another client answered first, and its answer stands.",
}
_UNANSWERABLE = ("grant_expired", "grant_unavailable", "grant_consumed", "grant_required")


class UnanswerableError(B4Error):
    """The prompts will never take an answer, so only a new message moves the thread on."""


async def resume(
    services: Services, follower: Follower, thread_id: str, route: str, ballot: Ballot
) -> None:
    client = await services.connection.client()
    book, log = RuleBook.of(services), DecisionLog(services.journal.file)
    choices, to_save_later = await asyncio.to_thread(_prepare, book, ballot)
    decisions = [Decision.of(thread_id, route, choice) for choice in ballot.choices]
    services.record(log.add, decisions)
    answers: list[tuple[Prompt, Answer]] = [(choice.prompt, choice.answer) for choice in choices]
    try:
        await follower.follow(client, thread_id, client.resume(thread_id, route, answers))
    except (RefusedError, UnreachableError) as error:
        if not follower.accepted:
            services.record(log.withdraw, decisions)
        if not isinstance(error, RefusedError):
            raise
        await follower.catch_up(thread_id)
        kind = UnanswerableError if error.code in _UNANSWERABLE else B4Error
        raise kind(_GRANT_ADVICE.get(error.code or "", str(error))) from error
    if (failure := follower.outcome.error) and await _still_parked(client, thread_id):
        await follower.catch_up(thread_id)
        raise B4Error(f"The answer did not take effect: {failure}")
    if book is not None and to_save_later:
        await asyncio.to_thread(book.change, to_save_later)


async def _still_parked(client: AgentClient, thread_id: str) -> bool:
    """A runtime that cannot write, as on a full disk, fails before it has taken the answers."""
    try:
        return bool(await client.pending_prompts(thread_id))
    except ClientError:
        return False


def _prepare(book: RuleBook | None, ballot: Ballot) -> tuple[list[Choice], list[Entry]]:
    """Put the rules in order. Returns what to send, and what to save only after the run."""
    choices = ballot.choices
    denials = [choice for choice in choices if choice.answer == "deny"]
    if book is None:
        return _left_to_the_runtime(choices, denials), []
    if revoked := [entry for choice in denials for entry in choice.revoke]:
        book.change(remove=revoked)
    state = book.state()
    if book.dialect == "prefix":
        _refuse_if_overruled(book, state, ballot, denials)
    if not state.console_saves:
        return _left_to_the_runtime(choices, denials), []
    entries = [Entry("allow", r.key, r.pattern) for choice in choices for r in choice.rules]
    if entries and not denials:
        book.change(entries)
    sent = [replace(c, answer="once") if c.answer == "always" else c for c in choices]
    return sent, entries if denials else []


def _left_to_the_runtime(choices: Sequence[Choice], denials: Sequence[Choice]) -> list[Choice]:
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
    book: RuleBook, state: RuleState, ballot: Ballot, denials: Sequence[Choice]
) -> None:
    for prompt in (denial.prompt for denial in denials):
        if (gate := prompt.gate) is None or not prompt.allow_always:
            continue
        verdict = book.test(state, gate.key, gate.pattern)
        if verdict.decision != "allow":
            continue
        del ballot.staged[prompt.id]
        admitting = list(state.policy.matching("allow", gate.key, gate.pattern))
        if verdict.deciding and all(entry.source == "saved" for entry in admitting):
            ballot.overruled[prompt.id] = admitting
        raise B4Error(
            "The denial was not sent: B4 would run the call anyway, since it is now allowed "
            f"({'; '.join(explain(verdict, gate.key, state))}). Remove that first."
        )
