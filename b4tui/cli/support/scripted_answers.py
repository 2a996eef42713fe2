"""Answering parked requests from a script."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import typer

from b4tui.cli.support.printing import confirm_saving, warn
from b4tui.cli.support.run_turn import open_conversation, see_through
from b4tui.cli.support.terminal_questions import describe_always
from b4tui.cli.support.turn_printer import TurnPrinter
from b4tui.console.approvals.answer_forms import check_answer, edited
from b4tui.console.approvals.request_wording import saves_rules, word_proposal
from b4tui.console.session.services import Services
from b4tui.console.threads.approval_inbox import ParkedSearch, WaitingRequest
from b4tui.console.threads.conversation import Conversation
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.approvals.rule_widening import propose
from b4tui.core.errors import B4Error
from b4tui.core.memory.validation.record_fields import parse_json
from b4tui.core.permissions.rules import Rule

_WORDS = ("once", "always", "deny", "edit", "value")


@dataclass(frozen=True)
class ScriptedAnswers:
    answers: Mapping[str, FullAnswer]
    """The answers, by the id of a request or a thread."""
    with_value: Collection[str]
    """The ids that were given a value, which may be null."""
    pattern: str | None
    yes: bool

    @classmethod
    def parse(
        cls,
        given: Sequence[str],
        pattern: str | None,
        *,
        yes: bool,
        reasons: Sequence[str] = (),
        args: Sequence[str] = (),
        values: Sequence[str] = (),
    ) -> ScriptedAnswers:
        """Each `--reason`, `--args` and `--value` goes, in order, with a deny, edit or value."""
        ids, words = given[::2], [word.lower() for word in given[1::2]]
        if values and len(ids) > len(words):
            words.append("value")
        if len(set(ids)) != len(ids) or len(ids) != len(words) or not set(words) <= set(_WORDS):
            raise typer.BadParameter("give each id once, followed by once, always or deny")
        if pattern is not None and words.count("always") != 1:
            raise typer.BadParameter("it needs exactly one always", param_hint="--rule")
        if args and "edit" not in words and words.count("once") == len(args):
            words = ["edit" if word == "once" else word for word in words]
        if len(reasons) <= 1 and "deny" in words:
            reasons = [*(reasons or [""])] * words.count("deny")
        edits, parsed = _parsed(args, "--args"), _parsed(values, "--value")
        if not all(isinstance(edit, dict) for edit in edits):
            raise typer.BadParameter("it must be a JSON object", param_hint="--args")
        queues = {
            "deny": ("--reason", [FullAnswer("deny", reason.strip()) for reason in reasons]),
            "edit": ("--args", [FullAnswer("once", args=edit) for edit in edits]),
            "value": ("--value", [FullAnswer("once", value=value) for value in parsed]),
        }
        for word, (option, queue) in queues.items():
            if len(queue) != words.count(word):
                raise typer.BadParameter(f"give one for each `ID {word}`", param_hint=option)
        pairs = list(zip(ids, words, strict=True))
        answers = {
            id: queues[word][1].pop(0) if word in queues else FullAnswer(cast(Answer, word))
            for id, word in pairs
        }
        return cls(answers, {id for id, word in pairs if word == "value"}, pattern, yes)

    def answer_to(self, request: ApprovalRequest, thread_id: str, *, alone: bool) -> FullAnswer:
        name = request.id if request.id in self.answers else thread_id
        answer = self.answers.get(name)
        if answer is None or not (name == request.id or alone or answer.choice == "deny"):
            raise B4Error(
                f"Nothing was sent: {request.id} ({request.summary}) waits in the same thread. "
                "Give an answer for each prompt, by its id."
            )
        if name in self.with_value and not request.takes_value:
            raise B4Error(f"{request.id} takes no value. Answer once or deny.")
        if request.takes_value and name not in self.with_value and answer.choice != "deny":
            raise B4Error(f"{request.id} asks for a value. Give it with --value JSON, or deny.")
        if answer.choice == "always" and not request.rules:
            raise B4Error(f"No rule can admit {request.id}. Answer once or deny.")
        try:
            check_answer(request, answer)
        except B4Error as error:
            raise B4Error(f"Nothing was sent for {request.id}. {error}") from None
        return answer if answer.args is None else edited(request, answer.args)


def _parsed(texts: Sequence[str], option: str) -> list[Any]:
    try:
        return list(map(parse_json, texts))
    except B4Error as error:
        advice = """ Text goes in quotes, as in '"yes"'.""" if option == "--value" else ""
        raise typer.BadParameter(f"{error}.{advice}", param_hint=option) from None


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
        await _rules_for(services, conversation, request, reply)
        if answer.choice == "always"
        else None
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
        confirm_saving(proposal.warning)
    warn(describe_always(proposal))
    return proposal.rules
