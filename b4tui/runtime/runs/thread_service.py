"""Threads and their runs: what may start, and when. A thread has at most one run."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from langgraph.pregel import Pregel

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.client_tool_calls import SqliteClientToolCallStore
from b4tui.core.threads.lost_runs import as_reported, has_lost_its_runner, is_marked_by_us
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.approvals.decision_logging import log_answers, rules_to_save
from b4tui.runtime.approvals.resume_entries import ResumeEntry, read_answers
from b4tui.runtime.auth.caller import current_caller, without_always
from b4tui.runtime.errors import RequestError, shutting_down, thread_not_found
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.route_loader import LoadedRoute
from b4tui.runtime.models.recording import delete_calls, recording_calls
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.runtime.runners.agent.earlier_turns import ForkModels
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.state import ParkedCall, StoredThread
from b4tui.runtime.runners.agent.turn import AgentRunner, Engine
from b4tui.runtime.runners.graph.context_keys import require_known_keys
from b4tui.runtime.runners.graph.graph_runner import GraphRunner
from b4tui.runtime.runners.graph.pauses import require_allowed
from b4tui.runtime.runners.plain import ChainRunner, TranscribingRunner, WorkflowRunner
from b4tui.runtime.runners.route_runner import RouteRunner, RunScope, Turn
from b4tui.runtime.runs.choose_registry import open_registry
from b4tui.runtime.runs.registry import Claim, Frames, LocalRunRegistry, RunRegistry
from b4tui.runtime.runs.run import SHUTTING_DOWN, Run
from b4tui.runtime.runs.thread_workspaces import ThreadWorkspaces
from b4tui.sdk.stores import ClientToolCallStore

RECORD_RETRY_S = 1

logger = logging.getLogger(__name__)


class ThreadService:
    def __init__(self, loaded: LoadedApp) -> None:
        self.loaded = loaded
        self.threads = loaded.threads
        custom = loaded.config.server.agui.client_tool_store
        self.client_calls: ClientToolCallStore = (
            SqliteClientToolCallStore(loaded.app) if custom is None else custom
        )
        self.registry: RunRegistry = LocalRunRegistry()
        self._runs: dict[str, Run] = {}
        """The runs of this process."""
        self.closing = False
        self._routes = {each.route.key: each.route for each in loaded.routes}
        self.workspaces = ThreadWorkspaces(loaded)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._end_retries: dict[str, asyncio.Task[None]] = {}
        """The retries for each thread whose run ended while the store was away."""

    def open(self, checkpoints: Checkpoints) -> None:
        self.registry = open_registry(self.loaded, checkpoints, self.workspaces)
        self.engine = Engine(checkpoints)
        self.fork_models = ForkModels(self.loaded, self.engine)
        self._runners = {each.route.key: self._new_runner(each) for each in self.loaded.routes}

    @property
    def active_runs(self) -> int:
        return len(self._runs)

    async def find_thread(self, thread_id: str) -> Thread | None:
        return await asyncio.to_thread(self.threads.get_thread, thread_id)

    async def reported_thread(self, thread_id: str) -> Thread | None:
        """The thread as clients see it, which is not `busy` if no process has its run."""
        if (thread := await self.find_thread(thread_id)) is None:
            return None
        if thread.status != "busy" or thread_id in self._runs:
            return as_reported(thread, cut_short=False)
        if not self.registry.sees_every_run:
            unrecorded = thread_id in self._end_retries and _is_left_busy(thread)
            return as_reported(thread, cut_short=unrecorded or has_lost_its_runner(thread))
        if await self.registry.is_claimed(thread_id):
            return as_reported(thread, cut_short=False)
        # The run may have ended normally since the row was read.
        again = await self.find_thread(thread_id)
        return again and as_reported(again, cut_short=again == thread)

    async def rejoin(self, thread_id: str) -> Frames | tuple[Thread, StoredThread]:
        """The stream of the thread's run, whichever process has it, or else its state."""
        while (frames := await self.registry.subscribe(thread_id)) is None:
            if not isinstance(found := await self.watch(thread_id), Run):
                return found
        return frames

    async def watch(self, thread_id: str) -> Run | tuple[Thread, StoredThread]:
        """The thread's run, which lasts until the caller's next `await`, or else its state."""
        async with self._lock(thread_id):
            if run := self._runs.get(thread_id):
                return run
            if (thread := await self.reported_thread(thread_id)) is None:
                raise thread_not_found()
            if thread.route not in self._runners and not self.loaded.broken.has(thread.route):
                raise RequestError(409, "This thread has no known route", "thread_route_unknown")
            return thread, await self._state_of(thread_id, thread)

    async def state(self, thread_id: str) -> StoredThread:
        return await self._state_of(thread_id, await self.find_thread(thread_id))

    async def pending(self, thread_id: str) -> list[JsonObject]:
        """The approval requests that can be answered, and so none until the run has ended."""
        found = await self.watch(thread_id)
        if isinstance(found, Run) or not (interrupts := found[1].interrupts()):
            return []
        async with self._lock(thread_id):
            return [] if await self.registry.is_claimed(thread_id) else interrupts

    async def start(
        self, thread_id: str, route_key: str, given: Any, settings: JsonObject | None = None
    ) -> Run:
        runner, settings = self.runner(route_key), settings or {}
        _require_taken(settings, runner)
        params = self.params_in(route_key, given)
        async with self._claiming(thread_id) as attempt:
            await current_caller().confirm(thread_id)
            claim = _require_claim(attempt)
            thread = await self.find_thread(thread_id) or await asyncio.to_thread(
                self.threads.create_thread, thread_id
            )
            runner = self.fork_models.runner_for(thread, route_key) or runner
            before = await self.read(thread_id, runner)
            scope = RunScope(
                thread_id, before.params | params, self.workspaces.of(thread_id), settings
            )
            turn = runner.start(scope, before, given)
            if runner.closes_requests and before.waiting and not self.closing:
                denials = dict.fromkeys(before.interrupt_ids, FullAnswer("deny"))
                shared = all(isinstance(r, AgentRunner) for r in (runner, self._runner_of(thread)))
                asker = thread.route if shared and thread.route else route_key
                await self._log(thread_id, asker, before.waiting, denials)
            run = Run(thread, route_key, runner.closes_requests, before, given)
            return self._launch(claim, run, turn)

    async def resume(
        self,
        thread_id: str,
        route_key: str,
        entries: Sequence[ResumeEntry],
        settings: JsonObject | None = None,
    ) -> Run:
        async with self._claiming(thread_id) as attempt:
            await current_caller().confirm(thread_id)
            if (running := self._runs.get(thread_id)) and running.is_resume:
                raise RequestError(409, "A resume is already in progress", "resume_in_progress")
            thread = await self.find_thread(thread_id)
            self.loaded.broken.refuse(thread.route if thread else None)
            before = await self.read(thread_id, self._runner_of(thread))
            if thread is None or before.checkpoint_id is None:
                raise thread_not_found()
            if entries or before.waiting or not before.snapshot.values.get("client_calls"):
                _require_one_answer_each(before, [entry.interrupt_id for entry in entries])
            answers = current_caller().limit(_read_answers(before, entries))
            route_key = thread.route or route_key
            runner = self.fork_models.runner_for(thread, route_key) or self.runner(route_key)
            make_turn = runner.resume(
                RunScope(thread_id, before.params, self.workspaces.of(thread_id), settings or {}),
                before,
            )
            claim = _require_claim(attempt)

            answers = await asyncio.to_thread(
                self._accept, thread_id, entries, answers, before.waiting
            )
            await self._log(thread_id, route_key, before.waiting, answers)
            choices = {id: answer.choice for id, answer in answers.items()}
            run = Run(thread, route_key, runner.closes_requests, before, choices, is_resume=True)
            return self._launch(claim, run, make_turn(answers))

    async def cancel(self, thread_id: str) -> None:
        await current_caller().confirm(thread_id)
        if await self.registry.cancel(thread_id):
            return
        if await self.find_thread(thread_id):
            raise RequestError(409, "No run is in flight", "no_run_in_flight")
        raise thread_not_found()

    @asynccontextmanager
    async def without_run(self, thread_id: str) -> AsyncIterator[None]:
        """Refuse a thread that has a run, and let none start within the block."""
        async with self._claiming(thread_id) as attempt:
            await current_caller().confirm(thread_id)
            _require_claim(attempt)
            yield

    async def delete(self, thread_id: str) -> None:
        async with self.without_run(thread_id):
            await self.workspaces.destroy(thread_id)
            await self.engine.checkpoints.adelete_thread(thread_id)
            await delete_calls(self.loaded.app, thread_id)
            await asyncio.to_thread(self.client_calls.delete_thread, thread_id)
            # Last, so that nobody can take the id while something of its owner's remains.
            await asyncio.to_thread(self.threads.delete_thread, thread_id)

    async def wait_idle(self) -> None:
        while self._runs:
            await next(iter(self._runs.values())).finished.wait()

    async def close(self) -> None:
        self.closing = True
        for retries in self._end_retries.values():
            retries.cancel()
        for run in self._runs.values():
            run.stop(SHUTTING_DOWN)
        await self.wait_idle()
        await self.registry.close()

    def _accept(
        self,
        thread_id: str,
        entries: Sequence[ResumeEntry],
        answers: dict[str, FullAnswer],
        waiting: Sequence[ParkedCall],
    ) -> dict[str, FullAnswer]:
        """Spend the grants, then save the rules, so an answer that loses its grant saves none."""
        granted = self.loaded.grants.verify(thread_id, entries)
        rules = self.workspaces.of(thread_id).rules
        rules.current()  # Unreadable rules would end the run.
        if self.closing:
            raise shutting_down()
        self.loaded.grants.spend(thread_id, granted)
        try:
            if saved := [rule for parked in waiting for rule in rules_to_save(parked, answers)]:
                rules.allow(saved)
        except Exception as error:
            if not granted:
                raise
            # With its grant spent, the request could take no second answer.
            logger.error('"Always" counts as once: its rule was not saved. %s', error_text(error))
            return without_always(answers)
        return answers

    async def _log(
        self,
        thread_id: str,
        route: str,
        waiting: Sequence[ParkedCall],
        answers: Mapping[str, FullAnswer],
    ) -> None:
        await asyncio.to_thread(log_answers, self.loaded.app, thread_id, route, waiting, answers)

    def _launch(self, claim: Claim, run: Run, turn: Turn) -> Run:
        if self.closing:
            raise shutting_down()
        thread_id = run.thread.thread_id
        if retries := self._end_retries.pop(thread_id, None):
            retries.cancel()
        self._runs[thread_id] = run
        history = run.before.messages
        recording = recording_calls(self.loaded.app, thread_id, history, is_resume=run.is_resume)
        turn = self.workspaces.around(run.thread, turn)
        run.start(turn, self.threads, partial(self._release, claim, run), recording)
        claim.begin(run)
        return run

    async def _release(self, claim: Claim, run: Run) -> None:
        thread_id = run.thread.thread_id
        await self.registry.release(claim)
        del self._runs[thread_id]
        if not run.end_recorded and not self.closing:
            self._end_retries[thread_id] = asyncio.create_task(self._record_end_later(run))

    async def _record_end_later(self, run: Run) -> None:
        """Record the end once the store is back, unless another process has taken the thread."""
        thread_id = run.thread.thread_id
        while True:
            await asyncio.sleep(RECORD_RETRY_S)
            with suppress(Exception):
                await self.find_thread(thread_id)  # Wait for the store without holding the thread.
                async with self._claiming(thread_id) as claim:
                    thread = await self.find_thread(thread_id)
                    if claim and thread and _is_left_busy(thread):
                        await asyncio.to_thread(run.record_end, self.threads)
                    del self._end_retries[thread_id]
                    return

    def _new_runner(self, loaded: LoadedRoute) -> RouteRunner[Any]:
        if loaded.route.kind == "agent":
            return AgentRunner(self.engine, AgentRoute(self.loaded, loaded))
        parts = loaded.route.id, loaded.target, self.engine.checkpoints
        if loaded.route.kind == "workflow":
            return WorkflowRunner(*parts)
        # A `graph` may be any runnable, and only LangGraph's own can take a checkpointer.
        is_runnable = hasattr(loaded.target, "ainvoke") and not isinstance(loaded.target, Pregel)
        if loaded.route.kind == "chain" or is_runnable:
            return ChainRunner(*parts)
        return GraphRunner(*parts, self.loaded)

    async def _state_of(self, thread_id: str, thread: Thread | None) -> StoredThread:
        """The thread as its route has it. Failing that, as an agent left it."""
        runner = self._runner_of(thread)
        route_id, _, kind = ((thread and thread.route) or "").rpartition("#")
        if runner is None and route_id and kind != "agent":  # The route is gone, its past is not.
            runner = WorkflowRunner(route_id, None, self.engine.checkpoints)
        stored = await self.read(thread_id, runner)
        if stored.checkpoint_id is None and isinstance(runner, TranscribingRunner):
            return await self.engine.state(thread_id)
        return stored

    async def read(self, thread_id: str, runner: RouteRunner[Any] | None) -> StoredThread:
        """All agents share one history on a thread. Every other route has one of its own."""
        if isinstance(runner, TranscribingRunner):
            return await runner.read(thread_id)
        return await self.engine.state(thread_id)

    def _runner_of(self, thread: Thread | None) -> RouteRunner[Any] | None:
        return self._runners.get(thread.route or "") if thread else None

    def params_in(self, route_key: str, given: Any) -> JsonObject:
        """The values that an input gives to the route's dynamic segments."""
        return self._routes[route_key].params_in(given)

    def runner(self, key: str) -> RouteRunner[Any]:
        if key not in self._runners:
            self.loaded.broken.refuse(key)
            # The hint only repeats the key, since middleware has yet to judge the caller.
            hint = f". Add its kind: {key}#agent, #graph, #workflow or #chain"
            raise RequestError(404, f"Unknown route: {key}{'' if '#' in key else hint}")
        return self._runners[key]

    def _lock(self, thread_id: str) -> asyncio.Lock:
        """While this is held, no run starts on the thread."""
        return self._locks.setdefault(thread_id, asyncio.Lock())

    @asynccontextmanager
    async def _claiming(self, thread_id: str) -> AsyncIterator[Claim | None]:
        """The thread's claim, unless it is taken. A run that is launched here keeps it."""
        async with self._lock(thread_id):
            if (claim := await self.registry.claim(thread_id)) is None:
                yield None
                return
            try:
                with claim.fenced():
                    yield claim
            finally:
                if not claim.decided.is_set():
                    await self.registry.release(claim)


def _require_claim(attempt: Claim | None) -> Claim:
    if attempt is None:
        raise RequestError(409, "A run is already in flight on this thread", "run_in_flight")
    return attempt


def _require_one_answer_each(stored: StoredThread, answered: Sequence[str]) -> None:
    pending = stored.interrupt_ids
    if not answered:
        raise RequestError(
            409, "Resume entries are required", "resume_required" if pending else None
        )
    if not pending:
        raise RequestError(409, "No prompt is waiting", "stale_interrupt")
    if sorted(answered) != sorted(pending):
        raise RequestError(409, "Answer each waiting prompt once", "interrupt_set_mismatch")


def _read_answers(stored: StoredThread, entries: Sequence[ResumeEntry]) -> dict[str, FullAnswer]:
    envelopes = [parked["envelope"] for parked in stored.waiting]
    answers = read_answers(entries, envelopes)
    for envelope in envelopes:
        require_allowed(envelope, answers[envelope["interruptId"]])
    return answers


def _require_taken(settings: JsonObject, runner: RouteRunner[Any]) -> None:
    if context := settings.get("context"):
        if not isinstance(runner, GraphRunner):
            raise RequestError(400, "Only a graph takes a context", "setting_not_accepted")
        require_known_keys(runner.target, context)
    if settings.get("configurable") and not isinstance(runner, GraphRunner | ChainRunner):
        message = "Only a graph or a chain takes config.configurable"
        raise RequestError(400, message, "setting_not_accepted")


def _is_left_busy(thread: Thread) -> bool:
    return thread.status == "busy" and is_marked_by_us(thread)
