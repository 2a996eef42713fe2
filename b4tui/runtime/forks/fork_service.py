"""Forks: a new thread that starts from an earlier turn of another, or from a graph's step."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.fork_origin import ForkOrigin, fork_model
from b4tui.core.threads.thread_store import Thread
from b4tui.protocol.sandboxes import TOKEN_KEY
from b4tui.runtime.debugging.switch import require_debugger
from b4tui.runtime.errors import RequestError, thread_not_found
from b4tui.runtime.forks.graph_steps import GraphStep
from b4tui.runtime.runners.agent.earlier_turns import AgentHistory
from b4tui.runtime.runners.graph.graph_runner import GraphRunner
from b4tui.runtime.runners.plain import TranscribingRunner
from b4tui.runtime.runs.thread_service import ThreadService


class ForkService:
    """Makes forks. The origin is only read, and the row is made last, so none is half made."""

    def __init__(self, service: ThreadService, ownership: JsonObject | None = None) -> None:
        """`ownership` is the metadata that records whose the fork is."""
        self._service = service
        self._ownership = ownership or {}

    async def describe_turn(self, thread_id: str, turn: int) -> JsonObject:
        """The input that followed the first `turn` turns, and the model that a fork would keep."""
        origin, route = await self._origin(thread_id)
        inputs = await self._inputs(origin, route, turn)
        model = fork_model(origin) or self._service.fork_models.own_model(route)
        given = inputs[turn] if turn < len(inputs) else None
        return {"input": given, "model": model, **_about_sandbox(origin)}

    async def describe_step(self, thread_id: str, checkpoint_id: str) -> JsonObject:
        origin, route = await self._origin(thread_id)
        step = await self._step(thread_id, route, checkpoint_id)
        return step.to_json() | _about_sandbox(origin)

    async def at_turn(self, thread_id: str, turn: int, model: str | None) -> Thread:
        origin, route = await self._origin(thread_id)
        await self._inputs(origin, route, turn)
        if model is not None:
            require_debugger("Forking with another model")
            await self._require_usable(route, model)
        runner = self._service.runner(route)
        async with self._new_id() as new_id:
            if isinstance(runner, TranscribingRunner):
                await runner.fork_turns(thread_id, new_id, turn)
            else:
                history = await AgentHistory.read(self._service.engine, thread_id)
                await history.fork(turn, new_id)
            source = ForkOrigin(thread_id, turn, model=model or fork_model(origin))
            return await self._create(new_id, source, turn, {"route": route})

    async def at_step(self, thread_id: str, checkpoint_id: str, values: JsonObject) -> Thread:
        if values:
            require_debugger("Forking with edited state")
        _, route = await self._origin(thread_id)
        step = await self._step(thread_id, route, checkpoint_id)
        edited = step.checked(values)
        async with self._new_id() as new_id:
            waits = await step.runner.fork(thread_id, new_id, checkpoint_id)
            await step.replace_in(new_id, edited)
            source = ForkOrigin(thread_id, checkpoint_id=checkpoint_id)
            routes = {"route": route} | ({"parked_route": route} if waits else {})
            return await self._create(new_id, source, step.earlier_turns, routes)

    async def _origin(self, thread_id: str) -> tuple[Thread, str]:
        if (thread := await self._service.reported_thread(thread_id)) is None:
            raise thread_not_found()
        if thread.route is None:
            raise RequestError(409, "This thread has had no run to fork", "thread_route_unknown")
        return thread, thread.route

    async def _inputs(self, origin: Thread, route: str, turn: int) -> list[object]:
        """The input of each turn. It is refused if the first `turn` of them are not all over."""
        runner = self._service.runner(route)
        inputs: list[object]
        if isinstance(runner, TranscribingRunner):
            entries = (await runner.read(origin.thread_id)).transcript.entries
            inputs = [entry["data"] for entry in entries if entry["type"] == "input"]
        else:
            inputs = [*(await AgentHistory.read(self._service.engine, origin.thread_id)).inputs]
        if turn > len(inputs):
            message = f"There is no turn {turn}: the thread has {len(inputs)}"
            raise RequestError(400, message, "turn_not_found")
        if turn == len(inputs) and origin.status == "busy":
            message = f"Turn {turn} is still running. Wait for it, or fork before it"
            raise RequestError(409, message, "run_in_flight")
        return inputs

    async def _step(self, thread_id: str, route: str, checkpoint_id: str) -> GraphStep:
        if not isinstance(runner := self._service.runner(route), GraphRunner):
            raise RequestError(400, "Only a graph has steps. Give a turn", "step_not_found")
        return await GraphStep.read(runner, thread_id, checkpoint_id)

    async def _require_usable(self, route: str, model: str) -> None:
        models = self._service.fork_models
        if models.own_model(route) is None:
            raise RequestError(400, "Only an agent can take another model", "invalid_model")
        try:
            await asyncio.to_thread(models.runner(route, model).route.destination)
        except Exception as error:
            message = f"Cannot use the model {model}: {error_text(error)}"
            raise RequestError(400, message, "invalid_model") from error

    @asynccontextmanager
    async def _new_id(self) -> AsyncIterator[str]:
        """An id that no thread has. What was stored under it is removed if the fork fails."""
        new_id = Thread.new(None, None).thread_id
        while await self._service.find_thread(new_id):
            new_id = Thread.new(None, None).thread_id
        try:
            yield new_id
        except Exception:
            with suppress(Exception):
                await self._service.delete(new_id)
            raise

    @asynccontextmanager
    async def _copied_sandbox(self, origin_id: str, new_id: str) -> AsyncIterator[JsonObject]:
        """The metadata of a fork that has a copy of its origin's sandbox, if there is one."""
        origin, _ = await self._origin(origin_id)
        if (sandboxes := self._service.workspaces.sandboxes) is None:
            if TOKEN_KEY in origin.metadata:  # The fork would go on with its work on the host.
                message = "Cannot copy this thread's sandbox. Put the config's sandbox key back"
                raise RequestError(409, message, "sandbox_not_copied")
            yield {}
            return
        if origin.status == "busy":
            message = "Cannot copy this thread's sandbox while a run is changing it. Wait for that"
            raise RequestError(409, message, "run_in_flight")
        async with self._service.without_run(origin_id), sandboxes.copied(origin, new_id) as token:
            yield token

    async def _create(
        self, new_id: str, source: ForkOrigin, turns: int, routes: JsonObject
    ) -> Thread:
        threads = self._service.threads
        records = CallFiles(self._service.loaded.app, source.thread_id)
        await asyncio.to_thread(records.copy_turns, turns, new_id)
        async with self._copied_sandbox(source.thread_id, new_id) as sandbox:
            metadata = routes | source.metadata | self._ownership | sandbox
            thread = await asyncio.to_thread(threads.create_thread, new_id, metadata)
        if thread.parked:
            await asyncio.to_thread(threads.update_status, new_id, "interrupted")
        return await self._service.find_thread(new_id) or thread


def _about_sandbox(origin: Thread) -> JsonObject:
    return {"copies_sandbox": True} if TOKEN_KEY in origin.metadata else {}
