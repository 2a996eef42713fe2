"""Carrying one turn through on the command line."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from b4tui.cli.asking import ask, describe
from b4tui.cli.output import say_json, warn
from b4tui.cli.printer import TurnPrinter
from b4tui.console.conversation import Conversation
from b4tui.console.inputs import missing_segments, run_input, with_parameters
from b4tui.console.services import Services
from b4tui.core.errors import B4Error
from b4tui.core.jsontext import JsonObject, dump_json
from b4tui.core.routes import Route, find_route

STOP_TIMEOUT_S = 3


@dataclass(frozen=True)
class Request:
    route: str
    message: str | None
    json_input: Any
    parameters: Mapping[str, str]
    thread_id: str | None
    report: bool
    """Print B4's JSON report in place of the answer."""


async def take_turn(services: Services, request: Request) -> bool:
    """Returns whether the turn finished well."""
    description = await services.connection.described()
    route = find_route(description.routes, request.route) if description else None
    route = route or Route.parse(request.route)
    conversation = await open_conversation(services, request.thread_id)
    if conversation.ballot.prompts:
        raise B4Error(f"This thread has a call that waits. {_how_to_answer(conversation)}")
    conversation.route = route
    conversation.parameters = {**conversation.parameters, **request.parameters}
    text, payload = _input(route, conversation.parameters, request)
    printer = TurnPrinter(services, conversation, answers=not request.report)
    conversation.send(text, payload)
    finished = await see_through(services, conversation, printer)
    if request.report:
        say_json(_report(services, conversation, route))
    return finished


async def open_conversation(services: Services, thread_id: str | None) -> Conversation:
    await services.connection.client()
    conversation = Conversation(services, thread_id=thread_id)
    conversation.load()
    await conversation.wait()
    if thread_id is not None and not conversation.follower.seen_update:
        raise B4Error(f"Cannot open the thread {thread_id}: {conversation.follower.outcome.error}")
    return conversation


async def see_through(services: Services, conversation: Conversation, printer: TurnPrinter) -> bool:
    """Follow the run, asking about its calls on a terminal. Returns whether it finished well."""
    while True:
        await _until_at_rest(conversation)
        printer.flush()
        outcome, prompt = conversation.follower.outcome, conversation.ballot.next_prompt
        if outcome.error or prompt is None:
            return not (outcome.error or outcome.cancelled)
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            break
        await ask(conversation, prompt)
    for prompt in conversation.ballot.prompts:
        warn(describe(conversation.texts[prompt.id]))
    warn(f"That waits for approval, and has not run. {_how_to_answer(conversation)}")
    return False


async def _until_at_rest(conversation: Conversation) -> None:
    try:
        await conversation.wait()
    except asyncio.CancelledError:
        # A runtime that others share would otherwise go on with the run.
        conversation.stop()
        await asyncio.wait([asyncio.create_task(conversation.wait())], timeout=STOP_TIMEOUT_S)
        raise


def _input(route: Route, parameters: Mapping[str, str], request: Request) -> tuple[str, Any]:
    if request.message is None:
        text, payload = (
            dump_json(request.json_input),
            with_parameters(route, request.json_input, parameters),
        )
    elif route.kind == "agent" and not request.message.strip():
        raise B4Error("The message is empty.")
    else:
        text, payload = request.message, run_input(route, parameters, request.message)
    for segment in missing_segments(route, payload if isinstance(payload, dict) else {}):
        raise B4Error(f"{route.id} needs a value. Give it with --param {segment.name}=VALUE.")
    return text, payload


def _how_to_answer(conversation: Conversation) -> str:
    pairs = " ".join(f"{prompt.id} once" for prompt in conversation.ballot.prompts)
    return (
        f"Answer with `b4tui approvals answer {pairs}` (or always, or deny), "
        f"or in `b4tui inspect --thread {conversation.thread_id}`."
    )


def _report(services: Services, conversation: Conversation, route: Route) -> JsonObject:
    outcome, app = conversation.follower.outcome, services.target.app
    problem = outcome.error or ("The run was stopped." if outcome.cancelled else "")
    if conversation.ballot.prompts and not problem:
        problem = "A call waits for approval."
    return {
        "status": "failed" if problem else "passed",
        **({"error": {"message": problem}} if problem else {"output": outcome.output}),
        "mode": route.kind,
        "routeId": route.id,
        "routePath": route.entry_file or None,
        "appRoot": str(app.root) if app else None,
        "executionSource": "server",
        "threadId": conversation.thread_id,
    }
