"""Answering parked prompts from a script."""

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
from b4tui.console.approvals.inbox_search import ParkedSearch, WaitingRequest
from b4tui.console.approvals.request_wording import saves_rules, word_proposal
from b4tui.console.rules.rule_service import dialect_of
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rule_widening import propose
from b4tui.core.permissions.rules import Rule


@dataclass(frozen=True)
class ScriptedAnswers:
    answers: Mapping[str, Answer]
    """By the id of a prompt or a thread."""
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

    def answer_to(self, prompt: ApprovalRequest, thread_id: str, *, alone: bool) -> Answer:
        by_thread = self.answers.get(thread_id)
        answer = self.answers.get(prompt.id) or (
            by_thread if alone or by_thread == "deny" else None
        )
        if answer is None:
            raise B4Error(
                f"Nothing was sent: {prompt.id} ({prompt.summary}) waits in the same thread. "
                "Give an answer for each prompt, by its id."
            )
        if answer == "always" and not prompt.rules:
            raise B4Error(f"No rule can admit {prompt.id}. Answer once or deny.")
        return answer


async def find_waiting(services: Services) -> list[WaitingRequest]:
    search = ParkedSearch(services)
    await search.refresh()
    items = (item for parked in search.found.values() for item in parked.items)
    return sorted(items, key=lambda item: item.since)


async def send_reply(services: Services, reply: ScriptedAnswers) -> bool:
    """Returns whether the turn finished well."""
    thread_id = await _thread_of(services, reply)
    conversation = await open_conversation(services, thread_id)
    prompts = conversation.staged_answers.prompts
    for name in reply.answers.keys() - {
        *(p.id for p in prompts),
        *([thread_id] if prompts else ()),
    }:
        raise B4Error(f"{name} is not waiting in {thread_id}. See `b4tui approvals list`.")
    answers = [reply.answer_to(prompt, thread_id, alone=len(prompts) == 1) for prompt in prompts]
    rules = [
        await _rules_for(services, conversation, prompt, reply) if answer == "always" else None
        for prompt, answer in zip(prompts, answers, strict=True)
    ]
    printer = TurnPrinter(services, conversation, answers=True)
    for choice in zip(prompts, answers, rules, strict=True):
        conversation.answer(*choice)
    return await see_through(services, conversation, printer)


async def _thread_of(services: Services, reply: ScriptedAnswers) -> str:
    first = next(iter(reply.answers))
    # LangGraph gives an app's own `interrupt()` an id that could also be a thread's.
    if re.fullmatch(r"perm-.*|[0-9a-f]{32}", first):
        for item in await find_waiting(services):
            if item.prompt.id == first:
                return item.thread_id
    if first.startswith("perm-"):
        raise B4Error(f"{first} is not waiting. See `b4tui approvals list`.")
    return first


async def _rules_for(
    services: Services, conversation: Conversation, prompt: ApprovalRequest, reply: ScriptedAnswers
) -> Sequence[Rule]:
    proposal = conversation.texts[prompt.id].proposals[0]
    if reply.pattern is not None:
        if prompt.gate is None or not await asyncio.to_thread(saves_rules, services):
            raise B4Error("Here the runtime saves the rule, as it suggests it. Leave out --rule.")
        rule, dialect = Rule(prompt.gate.key, reply.pattern), dialect_of(services.target.app)
        proposal = word_proposal(propose(prompt, (rule,), dialect))
    if proposal.warning and not reply.yes:
        if not sys.stdin.isatty():
            raise B4Error(f"{proposal.warning} Add --yes to save it anyway.")
        typer.confirm(f"{proposal.warning} Save it anyway?", abort=True, err=True)
    warn(describe_always(proposal))
    return proposal.rules
