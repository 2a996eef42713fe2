"""One run of an agent on a thread: how it opens, and how it is closed if it is cut off."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langchain_core.messages import AnyMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from b4tui.core.app.routes import Route
from b4tui.core.approvals.requests import Answer
from b4tui.core.clock import now_iso
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.approvals.gates import Refusal, resumed_jobs
from b4tui.runtime.json_values import error_text, plain
from b4tui.runtime.runners.agent.agent_loop import MAX_MODEL_CALLS, build_graph
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import (
    Emit,
    Step,
    announce_call,
    announce_result,
    last_batch,
)
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.state import ParkedCall, ThreadState, turn_end, waiting_prompts
from b4tui.sdk.params import current_params

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredThread:
    """A thread at its latest checkpoint, with the results of calls that finished after it."""

    snapshot: StateSnapshot

    @property
    def checkpoint_id(self) -> str | None:
        return self.snapshot.config["configurable"].get("checkpoint_id")

    @property
    def state(self) -> ThreadState:
        return cast(ThreadState, self.snapshot.values)

    @property
    def messages(self) -> list[AnyMessage]:
        return list(self.snapshot.values.get("messages", []))

    @property
    def prompts(self) -> list[ParkedCall]:
        return waiting_prompts(self.state)

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.snapshot.values.get("params", {}))

    @property
    def interrupt_ids(self) -> list[str]:
        return [prompt["envelope"]["interruptId"] for prompt in self.prompts]

    def values(self) -> JsonObject | None:
        if self.checkpoint_id is None:
            return None
        optional = {"todos": self.state.get("todos"), "runningSummary": self.state.get("summary")}
        present = {name: value for name, value in optional.items() if value is not None}
        return {**self.params, **present, "messages": plain(self.messages)}

    def interrupts(self) -> list[JsonObject]:
        return [_pending_entry(prompt["envelope"]) for prompt in self.prompts]

    def to_json(self) -> JsonObject:
        turn = self.snapshot.values.get("turn")
        return {
            "config": self.snapshot.config,
            "created_at": self.snapshot.created_at,
            "metadata": {**(self.snapshot.metadata or {}), **({"b4:turn": turn} if turn else {})},
            "next": ["__interrupt__"] if self.prompts else [],
            "parent_config": self.snapshot.parent_config,
            "values": self.values(),
        }


class Engine:
    """The graph on its checkpoints. One serves every agent route, so a thread can change route."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        graph = build_graph()
        self.graph = graph.compile(checkpoints)
        self.subagent_graph = graph.compile(checkpointer=False)

    async def history(self, thread_id: str) -> StoredThread:
        return StoredThread(await self.graph.aget_state(thread_config(thread_id)))


class AgentTurn:
    def __init__(
        self, engine: Engine, route: AgentRoute, thread_id: str, before: StoredThread
    ) -> None:
        self._engine = engine
        self._context = RunContext(route, thread_id, engine.subagent_graph)
        self._thread_id = thread_id
        self._before = before
        self._started_at = now_iso()
        self._closed: list[ToolMessage] = []
        self._opening: JsonObject = {
            "prompts": None,
            "parked_tasks": None,
            "held_jobs": None,
            "resumed": [],
            "turn": None,
        }
        # Like results, a plan may be a pending write, which is discarded unless written again.
        todos = before.state.get("todos")
        self._opening["todos"] = route.first_plan if todos is None else todos

    def open_with_input(self, route: Route, given: Any) -> None:
        """A new message denies the calls that were waiting."""
        names = [segment.name for segment in route.dynamic_segments]
        params = {name: given[name] for name in names if isinstance(given, dict) and name in given}
        waiting = {prompt["job"]["call"]["id"]: prompt for prompt in self._before.prompts}
        for task in self._before.state.get("parked_tasks", ()):
            waiting[task["job"]["call"]["id"]] = waiting_prompts(task["child"])[0]
        results, unanswered = last_batch(self._before.messages)
        held = {job["call"]["id"] for job in self._before.state.get("held_jobs", ())}
        self._closed = [
            _close(call, waiting.get(call["id"]), may_have_run=call["id"] not in held)
            for call in unanswered
        ]
        self._opening["params"] = self._before.params | params
        # Results that a killed run left as pending writes are discarded unless written again.
        self._opening["messages"] = [*results, *self._closed, *_user_messages(given, names)]

    def open_with_answers(self, answers: Mapping[str, Answer]) -> None:
        jobs = resumed_jobs(self._before.state, answers)
        resumed = {job["call"]["id"] for job in jobs}
        results, unanswered = last_batch(self._before.messages)
        self._closed = [_close(call, None) for call in unanswered if call["id"] not in resumed]
        self._opening["params"] = self._before.params
        self._opening["messages"] = [*results, *self._closed]
        self._opening["resumed"] = jobs

    async def run(self, emit: Emit) -> None:
        current_params.set(self._opening["params"])
        for result in self._closed:
            announce_result(emit, result)
        for job in self._opening["resumed"]:
            announce_call(emit, job["call"], replayed=True)
        config = thread_config(self._thread_id)
        config["recursion_limit"] = 2 * MAX_MODEL_CALLS + 10
        async with self._context.route.app.commands.jobs():
            async for event, data in self._engine.graph.astream(
                self._opening,  # type: ignore[call-overload]
                config,
                context=self._context,
                stream_mode="custom",
                durability="sync",
            ):
                emit(event, data)

    async def abandon(self, emit: Emit, error: str | None) -> None:
        """Keep what was said and done, and give every call a result, as providers insist."""
        history = await self._engine.history(self._thread_id)
        stored, todos = history.messages, history.state.get("todos")
        cut_off = self._context.reply.so_far() if self._context.reply else []
        known = {message.id for message in stored}
        unsaved = [m for m in (*self._opening["messages"], *cut_off) if m.id not in known]
        messages = [*stored, *unsaved]
        for call in last_batch(messages)[1]:
            started = self._context.started.get(call["id"])
            result = (started or Step(call)).cancelled(may_have_run=started is not None)
            announce_result(emit, result)
            messages.append(result)
        update = {
            **self._opening,
            "messages": messages,
            "todos": self._opening["todos"] if todos is None else todos,
            "resumed": [],
            "turn": turn_end("failed" if error else "stopped", error),
        }
        await self._engine.graph.aupdate_state(thread_config(self._thread_id), update, "model")

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        """The output, and whether the thread is parked. A prompt is sent only once it is stored."""
        with _logged("prune the thread's old checkpoints"):
            await self._engine.checkpoints.keep_latest(self._thread_id)
        after = await self._engine.history(self._thread_id)
        with _logged("void the thread's old grants"):
            grants = self._context.route.app.grants
            await asyncio.to_thread(grants.settle, self._thread_id, after.interrupt_ids)
        await self._record_episode(after)
        for prompt in after.prompts:
            emit("interrupt", prompt["envelope"])
        return after.values(), bool(after.prompts)

    async def _record_episode(self, after: StoredThread) -> None:
        memory, status = self._context.route.memory, (after.state.get("turn") or {}).get("status")
        if memory is None or status not in ("done", "failed"):
            return
        messages = after.messages
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        asked = str(messages[start].text)
        tools = (str(message.name) for message in messages[start:] if message.type == "tool")
        current_params.set(after.params)
        record = partial(memory.record_run, self._thread_id, asked, tools, self._started_at)
        await asyncio.to_thread(record, failed=status == "failed")


def thread_config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


@contextmanager
def _logged(chore: str) -> Iterator[None]:
    """A chore that fails must not change how a stored turn ends."""
    try:
        yield
    except Exception as error:
        logger.warning("Could not %s: %s", chore, error_text(error))


def _pending_entry(envelope: JsonObject) -> JsonObject:
    grant = {"grant": envelope["grant"]} if "grant" in envelope else {}
    return {"interruptId": envelope["interruptId"], "resumeKey": None, "value": envelope, **grant}


def _close(call: ToolCall, prompt: ParkedCall | None, *, may_have_run: bool = True) -> ToolMessage:
    if prompt is None:
        return Step(call).cancelled(may_have_run=may_have_run)
    return Step(call, "deny").denied(Refusal(prompt["key"], prompt["candidate"], prompt["detail"]))


def _user_messages(given: Any, segment_names: Sequence[str]) -> list[HumanMessage]:
    """The input's user messages. Any other input becomes the text of one."""
    contents: list[Any] = []
    match given:
        case {"messages": list(messages)}:
            contents = [content for m in messages if (content := _user_content(m)) is not None]
    if not contents:
        if isinstance(given, dict):
            given = {key: value for key, value in given.items() if key not in segment_names}
        contents = [given if isinstance(given, str) else dump_json(given)]
    return [HumanMessage(content, id=str(uuid.uuid4())) for content in contents]


def _user_content(message: Any) -> Any:
    match message:
        case {"role": "user", "content": str(text)}:
            return text
        case {"role": "user", "content": list(parts)}:
            return [part for part in parts if isinstance(part, str | dict)]
    return None
