"""Threads and their runs: what may start, and when. A thread has at most one run."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from b4tui.core.permissions.rules import Rule
from b4tui.core.prompts import Answer
from b4tui.core.threads import Thread
from b4tui.runtime.agent.route import AgentRoute
from b4tui.runtime.agent.state import Prompt
from b4tui.runtime.agent.turn import AgentTurn, Engine, History
from b4tui.runtime.errors import RequestError, shutting_down, thread_not_found
from b4tui.runtime.grants import ResumeEntry
from b4tui.runtime.loaded_route import LoadedRoute
from b4tui.runtime.loader import LoadedApp
from b4tui.runtime.plain_turn import PlainTurn
from b4tui.runtime.run import SHUTTING_DOWN, Run, Turn
from b4tui.runtime.tools.workspace import Workspace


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

    def lock(self, thread_id: str) -> asyncio.Lock:
        """While this is held, no run starts on the thread."""
        return self._locks.setdefault(thread_id, asyncio.Lock())

    async def find_thread(self, thread_id: str) -> Thread | None:
        return await asyncio.to_thread(self.threads.get_thread, thread_id)

    async def routed_thread(self, thread_id: str) -> Thread:
        """A thread that has run on a route which the app still has."""
        thread = await self.find_thread(thread_id)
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

            answers = {entry.interrupt_id: entry.answer for entry in entries}
            rules = _rules_to_save(before.prompts, answers)
            await asyncio.to_thread(self._accept, thread_id, entries, rules)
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
        for run in self.runs.values():
            run.stop(SHUTTING_DOWN)
        await self.wait_idle()

    def _accept(self, thread_id: str, entries: Sequence[ResumeEntry], rules: list[Rule]) -> None:
        """The grants are spent last, so that after any other failure they can be used again."""
        granted = self.loaded.grants.verify(thread_id, entries)
        self.loaded.rules.current()  # Unreadable rules would end the run.
        if rules:
            self.loaded.rules.allow(rules)
        if self.closing:
            raise shutting_down()
        self.loaded.grants.spend(thread_id, granted)

    def _launch(self, run: Run, turn: Turn) -> Run:
        if self.closing:
            raise shutting_down()
        thread_id = run.thread.thread_id
        self.runs[thread_id] = run
        run.start(turn, self.threads, release=lambda: self.runs.pop(thread_id))
        return run

    def _route(self, key: str) -> LoadedRoute:
        if key not in self._routes:
            raise RequestError(404, f"Unknown route: {key}")
        return self._routes[key]

    def _require_no_run(self, thread_id: str) -> None:
        if thread_id in self.runs:
            raise RequestError(409, "A run is already in flight on this thread", "run_in_flight")


def _require_one_answer_each(history: History, answered: Sequence[str]) -> None:
    pending = history.interrupt_ids
    if not answered:
        raise RequestError(
            409, "Resume entries are required", "resume_required" if pending else None
        )
    if not pending:
        raise RequestError(409, "No prompt is waiting", "stale_interrupt")
    if sorted(answered) != sorted(pending):
        raise RequestError(409, "Answer each waiting prompt once", "interrupt_set_mismatch")


def _rules_to_save(prompts: Sequence[Prompt], answers: dict[str, Answer]) -> list[Rule]:
    return [
        Rule(prompt["key"], pattern)
        for prompt in prompts
        if answers[prompt["envelope"]["interruptId"]] == "always"
        for pattern in prompt["suggestions"]
    ]
