"""Answering parked requests from a script."""

from __future__ import annotations

import asyncio
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

import typer

from b4tui.cli.support.printing import warn
from b4tui.cli.support.run_turn import open_conversation, see_through
from b4tui.cli.support.terminal_questions import describe_always
from b4tui.cli.support.turn_printer import TurnPrinter
from b4tui.console.approvals.request_wording import saves_rules, word_proposal
from b4tui.console.session.services import Services
from b4tui.console.threads.approval_inbox import ParkedSearch, WaitingRequest
from b4tui.console.threads.conversation import Conversation
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rule_widening import propose
from b4tui.core.permissions.rules import Rule


@dataclass(frozen=True)
class ScriptedAnswers:
    answers: Mapping[str, Answer]
    """The answers, by the id of a request or a thread."""
    pattern: str | None
    yes: bool

    @classmethod
    def parse(cls, words: Sequence[str], pattern: str | None, *, yes: bool) -> ScriptedAnswers:
        ids, answers = words[::2], [word.lower() for word in words[1::2]]
        if len(set(ids)) != len(answers) or not set(answers) <= set(get_args(Answer)):
            raise typer.BadParameter("give each id once, followed by once, always or deny")
        if pattern is not None and answers.count("always") != 1:
            raise typer.BadParameter("it needs exactly one always", param_hint="--rule")
        return cls(dict(zip(ids, cast(list[Answer], answers), strict=True)), pattern, yes)

    def answer_to(self, request: ApprovalRequest, thread_id: str, *, alone: bool) -> Answer:
        by_thread = self.answers.get(thread_id)
        answer = self.answers.get(request.id) or (
            by_thread if alone or by_thread == "deny" else None
        )
        if answer is None:
            raise B4Error(
                f"Nothing was sent: {request.id} ({request.summary}) waits in the same thread. "
                "Give an answer for each prompt, by its id."
            )
        if answer == "always" and not request.rules:
            raise B4Error(f"No rule can admit {request.id}. Answer once or deny.")
        return answer


async def find_waiting(services: Services) -> list[WaitingRequest]:
    search = ParkedSearch(services)
    await search.refresh()
    items = (item for parked in search.found.values() for item in parked.items)
    return sorted(items, key=lambda item: item.since)


async def send_reply(services: Services, reply: ScriptedAnswers) -> bool:
    """Send the answers and follow the run. Returns whether the turn finished well."""
    thread_id = await _thread_of(services, reply)
    conversation = await open_conversation(services, thread_id)
    requests = conversation.staged_answers.requests
    for name in reply.answers.keys() - {
        *(p.id for p in requests),
        *([thread_id] if requests else ()),
    }:
        raise B4Error(f"{name} is not waiting in {thread_id}. See `b4tui approvals list`.")
    answers = [
        reply.answer_to(request, thread_id, alone=len(requests) == 1) for request in requests
    ]
    rules = [
        await _rules_for(services, conversation, request, reply) if answer == "always" else None
        for request, answer in zip(requests, answers, strict=True)
    ]
    printer = TurnPrinter(services, conversation, answers=True)
    for arguments in zip(requests, answers, rules, strict=True):
        conversation.answer(*arguments)
    return await see_through(services, conversation, printer)


async def _thread_of(services: Services, reply: ScriptedAnswers) -> str:
    first = next(iter(reply.answers))
    # LangGraph gives an app's own `interrupt()` an id that could also be a thread's.
    if re.fullmatch(r"perm-.*|[0-9a-f]{32}", first):
        for item in await find_waiting(services):
            if item.request.id == first:
                return item.thread_id
    if first.startswith("perm-"):
        raise B4Error(f"{first} is not waiting. See `b4tui approvals list`.")
    return first


async def _rules_for(
    services: Services, conversation: Conversation, request: ApprovalRequest, reply: ScriptedAnswers
) -> Sequence[Rule]:
    proposal = conversation.texts[request.id].proposals[0]
    if reply.pattern is not None:
        if request.gate is None or not await asyncio.to_thread(saves_rules, services):
            raise B4Error("Here the runtime saves the rule, as it suggests it. Leave out --rule.")
        rule, dialect = Rule(request.gate.key, reply.pattern), services.target.traits.dialect
        proposal = word_proposal(propose(request, (rule,), dialect))
    if proposal.warning and not reply.yes:
        if not sys.stdin.isatty():
            raise B4Error(f"{proposal.warning} Add --yes to save it anyway.")
        typer.confirm(f"{proposal.warning} Save it anyway?", abort=True, err=True)
    warn(describe_always(proposal))
    return proposal.rules
