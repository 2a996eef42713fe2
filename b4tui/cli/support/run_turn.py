"""Carrying one turn through on the command line, and reporting it."""

from __future__ import annotations

import asyncio
import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from b4tui.cli.support.printing import say_json, warn
from b4tui.cli.support.terminal_questions import ask, describe
from b4tui.cli.support.turn_printer import TurnPrinter
from b4tui.client.errors import ClientError
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import UNKNOWN_ROUTE, Conversation
from b4tui.console.threads.run_input import (
    is_chat,
    missing_segments,
    parse_json,
    run_input,
    with_parameters,
)
from b4tui.console.transcript.blocks import Block, NoticeBlock
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route, find_route
from b4tui.core.app.unknown_keys import CONTEXT_LACKS_KEY
from b4tui.core.clock import iso
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject, dump_json

STOP_TIMEOUT_S = 3
_KINDS = ("agent", "graph", "workflow", "chain")
ErrorKind = Literal[
    "app_discovery_error", "route_resolution_error", "server_transport_error", "execution_error"
]


@dataclass(frozen=True)
class Request:
    route: str
    message: str | None
    json_input: Any
    parameters: Mapping[str, str]
    thread_id: str | None
    report: bool
    """Print B4's JSON report in place of the answer."""
    context: JsonObject | None = None


class _KindSeekingPrinter(TurnPrinter):
    """A printer that hides the refusals met while trying each kind of route."""

    def _print(self, place: int, block: Block) -> bool:
        wrong_kind = isinstance(block, NoticeBlock) and block.text.startswith(UNKNOWN_ROUTE)
        return wrong_kind or super()._print(place, block)


class _NoSuchRouteError(B4Error):
    """Neither the app nor the server has the route."""


class _BrokenRouteError(B4Error):
    """The app has the route, but its files do not load."""


async def take_turn(services: Services, request: Request) -> bool:
    """Run one turn and print it. Returns whether it finished well."""
    report = RunReport(services.target.app, request.route)
    try:
        conversation, finished = await _converse(services, request, report)
    except B4Error as error:
        if request.report:
            report.failed(_kind_of(error, services), str(error))
        raise
    if request.report:
        _report_outcome(conversation, report)
    return finished


async def _converse(
    services: Services, request: Request, report: RunReport
) -> tuple[Conversation, bool]:
    routes = await _possible_routes(services, request)
    report.route = routes[0]
    conversation = await open_conversation(services, request.thread_id)
    if conversation.staged_answers.requests and _answerable(conversation):
        raise B4Error(f"This thread has a call that waits. {_how_to_answer(conversation)}")
    conversation.parameters = {**conversation.parameters, **request.parameters}
    conversation.new_context = request.context
    seeking = services.connection.description is None and "#" not in request.route
    kind = _KindSeekingPrinter if seeking else TurnPrinter
    printer = kind(services, conversation, answers=not request.report)
    for route in routes:
        report.route = conversation.route = route
        conversation.send(*_input(route, conversation.parameters, request))
        finished = await see_through(services, conversation, printer)
        report.thread_id, follower = conversation.thread_id, conversation.follower
        unknown = (follower.outcome.error or "").startswith(UNKNOWN_ROUTE)
        if follower.accepted or not (seeking and unknown):
            if request.thread_id is None and await _delete_if_unused(services, conversation):
                report.thread_id = None
            return conversation, finished
    report.route = None
    if len(routes) > 1:
        raise _NoSuchRouteError(f"The server has no route {routes[0].id}.")
    raise _NoSuchRouteError(
        f"The server has no agent {routes[0].id}. For a graph or a workflow, give JSON, "
        'such as {"messages": ["Hello"]} for a chat.'
    )


async def _delete_if_unused(services: Services, conversation: Conversation) -> bool:
    """Delete a new thread whose context was refused. Returns whether it is gone."""
    follower, thread_id = conversation.follower, conversation.thread_id
    is_refused = (follower.outcome.error or "").startswith(CONTEXT_LACKS_KEY)
    if thread_id and is_refused and not follower.accepted:
        with suppress(ClientError):  # An app's policy may let nobody delete.
            await (await services.connection.client()).delete_thread(thread_id)
            services.forget(thread_id)
            return True
    return False


async def _possible_routes(services: Services, request: Request) -> list[Route]:
    """The routes to try. A bare server tells no kinds, but refuses a wrong one before it runs."""
    if description := await services.connection.described():
        try:
            route = find_route(description.routes, request.route)
        except B4Error as error:
            raise _NoSuchRouteError(str(error)) from None
        if route.fault and services.target.address is None:
            raise _BrokenRouteError(route.refusal)
        return [route]
    route = Route.parse(request.route)
    if "#" in request.route:
        return [route]
    try:
        parse_json(route, request.message or "")
    except B4Error:
        return [route]
    return [replace(route, kind=kind) for kind in _KINDS]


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
        outcome, waiting = conversation.follower.outcome, conversation.staged_answers.next_request
        if outcome.error or waiting is None:
            return not (outcome.error or outcome.cancelled)
        if not (sys.stdin.isatty() and sys.stderr.isatty() and _answerable(conversation)):
            break
        await ask(conversation, waiting)
    for waiting in conversation.staged_answers.requests:
        warn(describe(conversation.texts[waiting.id]))
    asks = any(w.kind in ("question", "breakpoint") for w in conversation.staged_answers.requests)
    state = "That waits for an answer." if asks else "That waits for approval, and has not run."
    warn(f"{state} {_how_to_answer(conversation)}")
    for unsent in conversation.queue:
        warn(f"The agent asked again, so this was not sent: {safe.revealed_line(unsent)}")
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
    elif is_chat(route) and not request.message.strip():
        raise B4Error("The message is empty.")
    else:
        text, payload = request.message, run_input(route, parameters, request.message)
    for segment in missing_segments(route, payload if isinstance(payload, dict) else {}):
        raise B4Error(f"{route.id} needs a value. Give it with --param {segment.name}=VALUE.")
    return text, payload


def _answerable(conversation: Conversation) -> bool:
    return all(waiting.answerable for waiting in conversation.staged_answers.requests)


def _how_to_answer(conversation: Conversation) -> str:
    if conversation.route and not _answerable(conversation):
        route = shlex.quote(conversation.route.id)
        return f"Move on with `b4tui run {route} MESSAGE --thread {conversation.thread_id}`."
    requests = conversation.staged_answers.requests
    named = "value --value JSON" if len(requests) > 1 else "--value JSON"
    pairs = " ".join(f"{r.id} {named if r.takes_value else 'once'}" for r in requests)
    others = "or always, or deny" if any(r.rules for r in requests) else "or deny"
    return (
        f"Answer with `b4tui approvals answer {pairs}` ({others}), "
        f"or in `b4tui inspect --thread {conversation.thread_id}`."
    )


def _kind_of(error: B4Error, services: Services) -> ErrorKind:
    if isinstance(error, _NoSuchRouteError):
        return "route_resolution_error"
    if isinstance(error, _BrokenRouteError):
        return "app_discovery_error"
    if not isinstance(error, ClientError):
        return "execution_error"
    unloaded = services.target.address is None and services.connection.status.phase == "failed"
    return "app_discovery_error" if unloaded else "server_transport_error"


def _report_outcome(conversation: Conversation, report: RunReport) -> None:
    outcome, accepted = conversation.follower.outcome, conversation.follower.accepted
    if outcome.error:
        report.failed("execution_error" if accepted else "server_transport_error", outcome.error)
    elif conversation.staged_answers.requests:
        report.failed("execution_error", "A call waits for approval.")
    elif outcome.cancelled:
        report.failed("execution_error", "The run was stopped.")
    else:
        report.passed(outcome.output)


class RunReport:
    """B4's JSON report of a run. It is filled in step by step, so that any failure has one."""

    def __init__(self, app: App | None, asked_for: str) -> None:
        self.route: Route | None = None
        self.thread_id: str | None = None
        self._app = app
        self._asked_for = asked_for
        self._started = datetime.now(UTC)

    def passed(self, output: Any) -> None:
        self._print({"output": output, "status": "passed"})

    def failed(self, kind: ErrorKind, message: str) -> None:
        self._print({"error": {"kind": kind, "message": message}, "status": "failed"})

    def _print(self, result: JsonObject) -> None:
        app, route, finished = self._app, self.route, datetime.now(UTC)
        path = self._asked_for
        if app and route and route.entry_file:
            path = os.path.relpath(route.entry_file, app.root)
        fields = {
            "appRoot": str(app.root) if app else None,
            "durationMs": max(0, (finished - self._started) // timedelta(milliseconds=1)),
            "finishedAt": iso(finished),
            "startedAt": iso(self._started),
            "executionSource": "server",
            "mode": route.kind if route else None,
            "routeId": route.id if route else None,
            "routePath": path,
            "threadId": self.thread_id,
        }
        say_json(fields | result)
