"""One thread as the user works with it: send a message, answer its requests, stop it."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from b4tui.client.errors import ClientError
from b4tui.console.approvals.request_wording import RequestText, paths_to_diff, word_requests
from b4tui.console.approvals.staged_answers import StagedAnswer, StagedAnswers
from b4tui.console.background.signals import Signal
from b4tui.console.sandbox.sandbox_facts import ask_for_sandbox, sandbox_block
from b4tui.console.session.services import Services
from b4tui.console.threads.mentions import Mentions
from b4tui.console.threads.run_follower import Follower
from b4tui.console.threads.run_input import (
    context_schema,
    context_warning,
    input_warning,
    run_input,
)
from b4tui.console.threads.send_answers import OverruledError, UnanswerableError, resume
from b4tui.console.threads.turn_trace import Trace
from b4tui.console.transcript.blocks import tool_calls
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.app.routes import Route
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rules import Rule
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import refuse_masks
from b4tui.protocol.events import Done, UserMessage
from b4tui.protocol.sandboxes import TOKEN_KEY, SandboxInfo
from b4tui.supervisor.python.app_venv import import_advice

Activity = Literal["idle", "loading", "running", "stopping"]

CANCEL_RETRY_S = 0.1
CANCEL_ATTEMPTS = 10
UNKNOWN_ROUTE = "Unknown route: "


class Conversation:
    """An open thread. It does one thing at a time, in its own task, on screen or not."""

    def __init__(
        self, services: Services, route: Route | None = None, thread_id: str | None = None
    ) -> None:
        self.route = route
        self.parameters: Mapping[str, str] = {}
        self.new_context: JsonObject | None = None
        """A context for a graph, which replaces the thread's with the next message."""
        self.thread_id = thread_id
        self.title = ""
        self.draft = ""
        self.queue: list[str] = []
        """Messages that go out in turn, each once the turn before it has finished well."""
        self.retry_of: str | None = None
        self.staged_answers = StagedAnswers()
        """The waiting requests and their answers. They are out of date while it is busy."""
        self.texts: dict[str, RequestText] = {}
        """The waiting requests in words, by id."""
        self.sandbox: SandboxInfo | None = None
        """The thread's sandbox, as the runtime last reported it."""
        self.activity: Activity = "idle"
        self.follower = Follower(services, on_live=self._mark_running)
        self.thread_changed: Signal[[]] = Signal()
        """The thread was created, or its activity changed."""
        self.written: Signal[[]] = Signal()
        """The thread's row or title may have changed. The start of a run changes neither."""
        self.created: Signal[[]] = Signal()
        self.returned: Signal[[str]] = Signal()
        """A message was not sent, and goes back to the user."""
        self.finished: Signal[[]] = Signal()
        """A run has ended well, and nothing more is queued."""
        self._services = services
        self._task: asyncio.Task[None] | None = None
        self._noted_outputs: set[str] = set()
        self._advised: set[str] = set()
        self._was_sandboxed = False

    @property
    def transcript(self) -> Transcript:
        return self.follower.transcript

    @property
    def context(self) -> JsonObject:
        return self.follower.context if self.new_context is None else self.new_context

    @property
    def lacks_context(self) -> bool:
        """Whether the graph requires a part of its context that the thread does not have."""
        required = context_schema(self.route).get("required", ()) if self.route else ()
        return not set(required) <= self.context.keys()

    @property
    def busy(self) -> bool:
        return self.activity != "idle"

    @property
    def running(self) -> bool:
        return self.activity in ("running", "stopping")

    @property
    def awaited(self) -> str:
        """What a silent run is waiting for."""
        is_agent = self.route is None or self.route.kind == "agent"
        return self.transcript.calls.running_tool or ("the model" if is_agent else "the route")

    def load(self) -> None:
        """Catch up with the runtime, joining a run if there is one."""
        if self.thread_id is not None and not self.busy:
            self._start("loading", self._load(self.thread_id))

    def send(self, text: str, run_input: Any, *, attach: bool = False) -> None:
        """Start a turn. Requests that still wait are denied first, so confirm that before."""
        assert self.route is not None
        assert not self.busy
        self._start("running", self._send(self.route, text, run_input, attach))

    def enqueue(self, *texts: str) -> None:
        """Send now, or when the thread is free. If this raises, none is taken."""
        for text in texts:
            self._input(text)
        self.queue += texts
        if not self.busy:
            self._send_next()
        self._services.changed.emit()

    def take_back_queue(self) -> None:
        queue, self.queue = self.queue, []
        if queue:
            self.returned.emit("\n".join(queue))

    def answer(
        self,
        request: ApprovalRequest,
        answer: Answer | FullAnswer,
        rules: Sequence[Rule] | None = None,
    ) -> None:
        """Stage an answer, with `rules` in place of the narrowest. The last one sends all.

        To deny a request that is `overruled` is to agree that those rules go.
        """
        full = answer if isinstance(answer, FullAnswer) else FullAnswer(answer)
        if rules is None and (text := self.texts.get(request.id)) and text.proposals:
            rules = text.proposals[0].rules
        if not self.busy and request in self.staged_answers.requests:
            choice = full.choice
            saved = (rules or ()) if choice == "always" else ()
            revoked = self.staged_answers.overruled.get(request.id, ()) if choice == "deny" else ()
            staged = StagedAnswer(
                request, choice, saved, revoked, full.reason, full.args, full.value
            )
            self.staged_answers = self.staged_answers.adding(staged)
            if self.staged_answers.next_request is None:
                self._start("running", self._resume())
        self._services.changed.emit()

    def take_back_answer(self) -> None:
        """Drop the latest staged answer, unless the answers are being sent."""
        if not self.busy and (staged := self.staged_answers.staged):
            self.staged_answers = self.staged_answers.without(list(staged)[-1])

    def stop(self) -> None:
        if self._task is not None and self.running:
            self._set_activity("stopping")
            self._services.spawn(self._stop(self._task))

    async def wait(self) -> None:
        """Wait until the conversation is idle again."""
        while self._task is not None and not self._task.done():
            await asyncio.wait([self._task])

    def _start(self, activity: Activity, work: Coroutine[Any, Any, None]) -> None:
        self._set_activity(activity)
        self._task = self._services.spawn(self._carry_out(work))

    async def _carry_out(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            try:
                await work
            except B4Error as error:
                self.follower.fail(str(error) + self._kind_advice(str(error)))
            self._note_outputs()
            if self.activity == "running":
                await self._advise_on_imports()
            await self._learn_sandbox()
            if self.transcript.requests:
                await self._word_requests()
        finally:
            worded = all(request.id in self.texts for request in self.transcript.requests)
            waiting = tuple(self.transcript.requests) if worded else ()
            self.staged_answers = self.staged_answers.renewed(waiting)
            activity, outcome = self.activity, self.follower.outcome
            self._set_activity("idle")
            self.written.emit()
            ended_badly = activity == "running" and (outcome.error or outcome.cancelled)
            if activity == "stopping" or ended_badly:
                self.take_back_queue()
        if self.queue and not self.staged_answers.requests:
            self._send_next()
        elif activity == "running" and not (ended_badly or self.staged_answers.requests):
            self.finished.emit()

    async def _learn_sandbox(self) -> None:
        """Ask for the thread's limits. A bare server is asked only when the answer is needed."""
        services, requests = self._services, self.transcript.requests
        if services.target.app is None:
            writes = paths_to_diff(requests, self.transcript.calls)
            wanted = bool(writes or self.transcript.offloads or any(r.confined for r in requests))
        else:
            wanted = bool(sandbox_block(services)) and not services.target.traits.run_by_b4
        if self.thread_id and (wanted or self._was_sandboxed):
            self.sandbox = await ask_for_sandbox(services, self.thread_id) or self.sandbox

    async def _word_requests(self) -> None:
        services, requests, calls = self._services, self.transcript.requests, self.transcript.calls
        files: dict[str, bytes] | None = None
        # A server elsewhere may run another config, so it has to be asked.
        is_here = services.target.address is None or services.target.address.is_loopback
        if self.thread_id and (self.sandbox or (is_here and sandbox_block(services))):
            from b4tui.console.sandbox.file_sources import read_known

            paths = paths_to_diff(requests, calls)
            files = await read_known(services, self.thread_id, paths) if paths else {}
        self.texts = await asyncio.to_thread(word_requests, services, requests, calls, files)

    def _kind_advice(self, error: str) -> str:
        """Advice to give the route's kind, since a bare server's routes are taken for agents."""
        route = self.route
        if self._services.connection.description or route is None or route.kind != "agent":
            return ""
        advice = f". If it is no agent, give its kind: {route.id}#workflow, #graph or #chain."
        return advice if error.startswith(UNKNOWN_ROUTE) else ""

    async def _advise_on_imports(self) -> None:
        """Say what to install if a tool or the route failed on an import. The model is not told."""
        app, transcript = self._services.target.app, self.transcript
        calls = tool_calls(transcript.blocks[transcript.turn_start :])
        faults = [call.result for call in calls if call.status == "failed"]
        for fault in filter(None, [*faults, self.follower.outcome.error]):
            advice = await asyncio.to_thread(import_advice, app, fault) if app else ""
            if advice and advice not in self._advised:
                self._advised.add(advice)
                transcript.note(advice, "warning")

    def _send_next(self) -> None:
        try:
            # The route may have changed since the message was queued.
            payload = self._input(self.queue[0])
        except B4Error as error:
            self.take_back_queue()
            self._services.failed.emit(error)
        else:
            # Only what the user wrote attaches files, since `run` may be given anyone's text.
            self.send(self.queue.pop(0), payload, attach=True)

    def _input(self, text: str) -> Any:
        if self.route is None:
            raise B4Error("There is no route to send this to yet. Choose one first.")
        refuse_masks(text, *self.parameters.values())
        return run_input(self.route, self.parameters, text)

    async def _load(self, thread_id: str) -> None:
        notes = await self._services.on_disk(self._services.journal.notes, [thread_id])
        if note := notes.get(thread_id):
            self.title, self.parameters = note.title, self.parameters or note.parameters
        client = await self._services.connection.client(patient=True)
        thread = await client.get_thread(thread_id)
        self._was_sandboxed = TOKEN_KEY in thread.metadata
        if route := thread.route or (note and note.route):
            description = self._services.connection.description
            known = (r for r in (description.routes if description else ()) if r.key == route)
            self.route = next(known, Route.parse(route))
        await self.follower.catch_up(thread_id)
        if not self.title and (first := self.transcript.first_message):
            self._note_thread(thread_id, first)

    async def _send(self, route: Route, text: str, run_input: Any, attach: bool) -> None:
        delivered, attached = False, ""
        try:
            if attach and "@" in text:
                mentions = Mentions(self._services)
                run_input, attached = await asyncio.to_thread(mentions.attach, run_input, text)
            if self.staged_answers.requests:
                await self._deny_all()
            if self.activity == "stopping":
                return
            client = await self._services.connection.client()
            if self.thread_id is None:
                self.thread_id = (await client.create_thread()).thread_id
                self.created.emit()
            self._note_thread(self.thread_id, text)
            self.thread_changed.emit()
            self.written.emit()
            self.transcript.apply(UserMessage(text))
            if attached:
                self.transcript.note(attached)
            self._warn(input_warning(route, run_input))
            self.follower.trace = Trace()
            # From here on, only a refusal shows that the server did not take the message.
            delivered = True
            context = self.new_context
            events = client.run(self.thread_id, route.key, run_input, context)
            try:
                await self.follower.follow(client, self.thread_id, events)
                self._settle_context(context)
                # Only now, since the runtime refuses some contexts in the same words.
                self._warn(context_warning(route, context))
            except ClientError:
                delivered = self.follower.accepted
                raise
            finally:
                if delivered and route.kind != "agent":
                    self.follower.keep_plain_run(self.thread_id, text)
        finally:
            if not delivered:
                self.returned.emit(text)

    def _warn(self, warning: str) -> None:
        if warning:
            self.transcript.note(warning, "warning")

    def _settle_context(self, sent: JsonObject | None) -> None:
        """The runtime keeps the context that was sent. One set during the run is still to go."""
        if sent is not None and sent is self.new_context:
            self.follower.context, self.new_context = sent, None

    async def _deny_all(self) -> None:
        """Deny what waits, or B4 would leave calls without results, which providers reject."""
        if not all(request.answerable for request in self.staged_answers.requests):
            return
        denials = (StagedAnswer(request, "deny") for request in self.staged_answers.requests)
        self.staged_answers = self.staged_answers.adding(*denials)
        try:
            await self._resume()
        except UnanswerableError:
            return
        if self.follower.outcome.cancelled:
            raise B4Error("Your message was not sent, because the run was stopped.")
        if self.transcript.requests:
            raise B4Error("Your message was not sent, because the agent is asking again.")

    async def _resume(self) -> None:
        assert self.thread_id is not None, "only a thread can have prompts"
        assert self.route is not None, "only a route can have parked them"
        answers = self.staged_answers
        try:
            await resume(self._services, self.follower, self.thread_id, self.route.key, answers)
        except OverruledError as error:
            self.staged_answers = answers.without(error.request_id, error.removable)
            raise
        self.queue[:0] = answers.follow_ups

    async def _stop(self, task: asyncio.Task[None]) -> None:
        """Ask the runtime to cancel. If it has nothing to cancel, stop waiting for it."""
        for _ in range(CANCEL_ATTEMPTS):
            if task.done() or self._services.connection.status.phase != "ready":
                break
            # A cancel can overtake the request that starts the run, so a refusal is tried again.
            with suppress(ClientError):
                if self.thread_id is not None:
                    await (await self._services.connection.client()).cancel(self.thread_id)
                    return
            await asyncio.wait([task], timeout=CANCEL_RETRY_S)
        if task.cancel():
            self.follower.end(Done(cancelled=True))

    def _note_thread(self, thread_id: str, title: str) -> None:
        self.title = self.title or self._services.journal.title_from(title)
        route = self.route.key if self.route else None
        journal = self._services.journal
        self._services.record(journal.note_thread, thread_id, title, route, self.parameters)

    def _note_outputs(self) -> None:
        if self.thread_id and (fresh := set(self.transcript.offloads) - self._noted_outputs):
            self._noted_outputs |= fresh
            self._services.record(self._services.journal.note_outputs, self.thread_id, fresh)

    def _mark_running(self) -> None:
        if self.activity == "loading":
            self._set_activity("running")

    def _set_activity(self, activity: Activity) -> None:
        self.activity = activity
        self.thread_changed.emit()
        self._services.changed.emit()
