"""Threads and their runs: what may start, and when. A thread has at most one run."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any
from weakref import WeakValueDictionary

from b4tui.core.approvals.requests import Answer
from b4tui.core.threads.lost_runs import as_reported, has_lost_its_runner, is_marked_by_us
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.approvals.decision_logging import log_answers, rules_to_save
from b4tui.runtime.approvals.grant_lifecycle import ResumeEntry
from b4tui.runtime.errors import RequestError, shutting_down, thread_not_found
from b4tui.runtime.json_values import error_text
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.loaded_route import LoadedRoute
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.state import ParkedCall
from b4tui.runtime.runners.agent.turn import AgentTurn, Engine, StoredThread
from b4tui.runtime.runners.plain_turn import PlainTurn
from b4tui.runtime.runs.run import SHUTTING_DOWN, Run, Turn
from b4tui.runtime.tools.workspace import Workspace

RECORD_RETRY_S = 1

logger = logging.getLogger(__name__)


class Service:
    engine: Engine
    """Set once the checkpoints are open."""

    def __init__(self, loaded: LoadedApp) -> None:
        self.loaded = loaded
        self.threads = loaded.threads
        self.runs: dict[str, Run] = {}
        self.closing = False
        self._routes = {route.route.key: route for route in loaded.routes}
        workspace = cache(lambda: Workspace(loaded))
        self._agent_route = cache(lambda key: AgentRoute(loaded, self._routes[key], workspace()))
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._recording: dict[str, asyncio.Task[None]] = {}
        """By thread: the retries for a run whose end the store did not take."""

    def lock(self, thread_id: str) -> asyncio.Lock:
        """While this is held, no run starts on the thread."""
        return self._locks.setdefault(thread_id, asyncio.Lock())

    async def find_thread(self, thread_id: str) -> Thread | None:
        return await asyncio.to_thread(self.threads.get_thread, thread_id)

    async def reported_thread(self, thread_id: str) -> Thread | None:
        """The thread as clients see it, which is not `busy` if no process has its run."""
        if (thread := await self.find_thread(thread_id)) is None:
            return None
        unrecorded = thread_id in self._recording and _is_left_busy(thread)
        lost = thread_id not in self.runs and (unrecorded or has_lost_its_runner(thread))
        return as_reported(thread, cut_short=lost)

    async def routed_thread(self, thread_id: str) -> Thread:
        """A thread that has run on a route which the app still has."""
        thread = await self.reported_thread(thread_id)
        if thread is None:
            raise thread_not_found()
        if thread.route not in self._routes:
            raise RequestError(409, "This thread has no known route", "thread_route_unknown")
        return thread

    async def start(self, thread_id: str, route_key: str, given: Any) -> Run:
        route = self._route(route_key)
        async with self.lock(thread_id):
            self._require_no_run(thread_id)
            thread = await self.find_thread(thread_id) or await asyncio.to_thread(
                self.threads.create_thread, thread_id
            )
            before = await self.engine.history(thread_id)
            run = Run(thread, route_key, before, given, is_resume=False)
            if route.route.kind != "agent":
                return self._launch(run, PlainTurn(route, thread_id, given))
            turn = AgentTurn(self.engine, self._agent_route(route_key), thread_id, before)
            turn.open_with_input(route.route, given)
            if before.prompts and not self.closing:
                denials: dict[str, Answer] = dict.fromkeys(before.interrupt_ids, "deny")
                await self._log(thread, before.prompts, denials)
            return self._launch(run, turn)

    async def resume(self, thread_id: str, route_key: str, entries: Sequence[ResumeEntry]) -> Run:
        async with self.lock(thread_id):
            if (running := self.runs.get(thread_id)) and running.is_resume:
                raise RequestError(409, "A resume is already in progress", "resume_in_progress")
            thread, before = await self.find_thread(thread_id), await self.engine.history(thread_id)
            if thread is None or before.checkpoint_id is None:
                raise thread_not_found()
            _require_one_answer_each(before, [entry.interrupt_id for entry in entries])
            route_key = thread.route or route_key
            if self._route(route_key).route.kind != "agent":
                raise RequestError(409, "The prompts are out of date", "stale_interrupt")
            self._require_no_run(thread_id)

            answers = await asyncio.to_thread(self._accept, thread_id, entries, before.prompts)
            await self._log(thread, before.prompts, answers)
            turn = AgentTurn(self.engine, self._agent_route(route_key), thread_id, before)
            turn.open_with_answers(answers)
            return self._launch(Run(thread, route_key, before, answers, is_resume=True), turn)

    async def cancel(self, thread_id: str) -> None:
        async with self.lock(thread_id):
            if run := self.runs.get(thread_id):
                run.stop()
            elif await self.find_thread(thread_id):
                raise RequestError(409, "No run is in flight", "no_run_in_flight")
            else:
                raise thread_not_found()

    async def delete(self, thread_id: str) -> None:
        async with self.lock(thread_id):
            self._require_no_run(thread_id)
            await self.engine.checkpoints.adelete_thread(thread_id)
            await asyncio.to_thread(self.threads.delete_thread, thread_id)

    async def wait_idle(self) -> None:
        while self.runs:
            await next(iter(self.runs.values())).finished.wait()

    async def close(self) -> None:
        self.closing = True
        for retries in self._recording.values():
            retries.cancel()
        for run in self.runs.values():
            run.stop(SHUTTING_DOWN)
        await self.wait_idle()

    def _accept(
        self, thread_id: str, entries: Sequence[ResumeEntry], prompts: Sequence[ParkedCall]
    ) -> dict[str, Answer]:
        """Rules are saved last, so that an answer which loses its grant to another saves none."""
        answers = {entry.interrupt_id: entry.answer for entry in entries}
        granted = self.loaded.grants.verify(thread_id, entries)
        self.loaded.rules.current()  # Unreadable rules would end the run.
        if self.closing:
            raise shutting_down()
        self.loaded.grants.spend(thread_id, granted)
        try:
            if rules := [rule for prompt in prompts for rule in rules_to_save(prompt, answers)]:
                self.loaded.rules.allow(rules)
        except Exception as error:
            if not granted:
                raise
            # With its grant spent, the prompt could take no second answer.
            logger.error('"Always" counts as once: its rule was not saved. %s', error_text(error))
            return {id: "once" if answer == "always" else answer for id, answer in answers.items()}
        return answers

    async def _log(
        self, thread: Thread, prompts: Sequence[ParkedCall], answers: Mapping[str, Answer]
    ) -> None:
        route = thread.route or ""
        await asyncio.to_thread(
            log_answers, self.loaded.app, thread.thread_id, route, prompts, answers
        )

    def _launch(self, run: Run, turn: Turn) -> Run:
        if self.closing:
            raise shutting_down()
        thread_id = run.thread.thread_id
        if retries := self._recording.pop(thread_id, None):
            retries.cancel()
        self.runs[thread_id] = run
        run.start(turn, self.threads, release=partial(self._release, run))
        return run

    def _release(self, run: Run) -> None:
        thread_id = run.thread.thread_id
        del self.runs[thread_id]
        if not run.end_recorded and not self.closing:
            self._recording[thread_id] = asyncio.create_task(self._record_end_later(run))

    async def _record_end_later(self, run: Run) -> None:
        """Once the store is back, unless another process has taken the thread meanwhile."""
        thread_id = run.thread.thread_id
        while True:
            await asyncio.sleep(RECORD_RETRY_S)
            with suppress(Exception):
                thread = await self.find_thread(thread_id)
                async with self.lock(thread_id):
                    if thread and _is_left_busy(thread):
                        await asyncio.to_thread(run.record_end, self.threads)
                    del self._recording[thread_id]
                    return

    def _route(self, key: str) -> LoadedRoute:
        if key not in self._routes:
            raise RequestError(404, f"Unknown route: {key}")
        return self._routes[key]

    def _require_no_run(self, thread_id: str) -> None:
        if thread_id in self.runs:
            raise RequestError(409, "A run is already in flight on this thread", "run_in_flight")


def _require_one_answer_each(history: StoredThread, answered: Sequence[str]) -> None:
    pending = history.interrupt_ids
    if not answered:
        raise RequestError(
            409, "Resume entries are required", "resume_required" if pending else None
        )
    if not pending:
        raise RequestError(409, "No prompt is waiting", "stale_interrupt")
    if sorted(answered) != sorted(pending):
        raise RequestError(409, "Answer each waiting prompt once", "interrupt_set_mismatch")


def _is_left_busy(thread: Thread) -> bool:
    return thread.status == "busy" and is_marked_by_us(thread)
