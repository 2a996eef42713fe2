"""Running an agent on a thread: how a turn opens, and how it is closed if it is cut off."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.decoder import decode_interrupt
from b4tui.protocol.events import Emit, Event
from b4tui.protocol.hand_call import HandCall
from b4tui.runtime.approvals.gates import Refusal, resumed_calls
from b4tui.runtime.failure_log import failure_logged
from b4tui.runtime.runners.agent.agent_loop import GRAPH, MAX_MODEL_CALLS, SUBAGENT_GRAPH
from b4tui.runtime.runners.agent.by_hand import is_by_hand, synthetic_reply
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.runtime.runners.agent.client_tools import closed_client_calls
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import (
    Step,
    announce_call,
    announce_result,
    last_batch,
    step_of,
)
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.run_steps import RunSteps, with_fixed_messages
from b4tui.runtime.runners.agent.state import (
    ParkedCall,
    PendingCall,
    StoredThread,
    parked_calls,
    turn_end,
)
from b4tui.runtime.runners.route_runner import Resumption, RunScope, Turn
from b4tui.sdk.params import current_params

logger = logging.getLogger(__name__)


class Engine:
    """The graph on its checkpoints. One serves every agent route, so a thread can change route."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        self.graph = GRAPH.compile(checkpoints)

    async def state(self, thread_id: str) -> StoredThread:
        config = thread_config(thread_id)
        found = await self.checkpoints.aget_tuple(with_fixed_messages(config))
        if found is None:
            return StoredThread(StateSnapshot({}, (), config, None, None, None, (), ()))
        if found.pending_writes:
            return StoredThread(await self.graph.aget_state(config))
        return StoredThread.at(found)


@dataclass
class AgentRunner:
    engine: Engine
    route: AgentRoute
    closes_requests = True

    def start(self, scope: RunScope, before: StoredThread, given: Any) -> Turn:
        turn = AgentTurn(self.engine, self.route, scope, before)
        call = scope.settings.get("call")
        return turn.open_with_call(given, call) if call else turn.open_with_input(given)

    def resume(self, scope: RunScope, before: StoredThread) -> Resumption:
        return AgentTurn(self.engine, self.route, scope, before).open_with_answers


class AgentTurn:
    def __init__(
        self, engine: Engine, route: AgentRoute, scope: RunScope, before: StoredThread
    ) -> None:
        self._engine = engine
        self._context = RunContext(route, scope, SUBAGENT_GRAPH)
        self._thread_id = scope.thread_id
        self._before = before
        is_known = before.found is not None or before.checkpoint_id is None
        self._steps = RunSteps(scope.thread_id, [before.found] if is_known else [])
        self._is_abandoned = False
        self._closed: list[ToolMessage] = []
        self._client_results = closed_client_calls(scope, before)
        self._reply_id = ""
        """Of the reply whose calls the turn opens with, if no earlier run has announced them."""
        self._opening: JsonObject = {
            "prompts": None,
            "parked_tasks": None,
            "held_jobs": None,
            "client_calls": None,
            "resumed": [],
            "turn": None,
            "response": None,
            "params": scope.params,
        }
        # Like results, a plan may be a pending write, which is discarded unless written again.
        todos = before.state.get("todos")
        self._opening["todos"] = route.first_plan if todos is None else todos
        self._context.state.load(before.state)
        self._opening |= self._context.state.update()

    def open_with_input(self, given: Any) -> Turn:
        """Open with a new message, which denies the calls that were waiting."""
        waiting = {parked["job"]["call"]["id"]: parked for parked in self._before.waiting}
        for task in self._before.state.get("parked_tasks", ()):
            waiting[task["job"]["call"]["id"]] = parked_calls(task["child"])[0]
        results, unanswered = last_batch(self._before.messages)
        held = {pending["call"]["id"] for pending in self._before.state.get("held_jobs", ())}
        self._closed = [
            self._client_results.get(call["id"])
            or _close(
                step_of(call, self._before.state),
                waiting.get(call["id"]),
                may_have_run=call["id"] not in held,
            )
            for call in unanswered
        ]
        # Results that a killed run left as pending writes are discarded unless written again.
        sent = _user_messages(given, self._context.route.param_names)
        self._opening["messages"] = [*results, *self._closed, *sent]
        return self

    def open_with_call(self, given: Any, call: HandCall) -> Turn:
        """Open with a new message, and go straight to a call that the user made."""
        self.open_with_input(given)
        reply = synthetic_reply(call)
        self._opening["messages"].append(reply)
        self._opening["resumed"] = [PendingCall(call=reply.tool_calls[0], answers=[])]
        self._reply_id = str(reply.id)
        return self

    def open_with_answers(self, answers: Mapping[str, FullAnswer]) -> Turn:
        calls = resumed_calls(self._before.state, answers)
        resumed = {pending["call"]["id"] for pending in calls}
        results, unanswered = last_batch(self._before.messages)
        self._closed = [
            self._client_results.get(call["id"]) or _close(step_of(call, self._before.state), None)
            for call in unanswered
            if call["id"] not in resumed
        ]
        self._opening["messages"] = [*results, *self._closed]
        self._opening["resumed"] = calls
        return self

    async def run(self, emit: Emit) -> None:
        current_params.set(self._context.scope.params)
        for result in self._closed:
            announce_result(emit, result)
        for pending in self._opening["resumed"]:
            announce_call(emit, pending["call"], self._reply_id)
        config = thread_config(self._thread_id)
        config["recursion_limit"] = 2 * MAX_MODEL_CALLS + 10

        def write(event: Event) -> None:
            if not self._is_abandoned:  # App code may outlive a cancel.
                emit(event)

        self._context.write = write
        async with self._context.route.app.commands.jobs():
            with self._engine.checkpoints.agent_run(self._steps):
                await self._engine.graph.ainvoke(
                    self._opening,  # type: ignore[call-overload]
                    config,
                    context=self._context,
                    stream_mode=[],
                    durability="sync",
                )

    async def abandon(self, emit: Emit, error: str | None) -> None:
        """Keep what was said and done, and give every call a result, as providers insist."""
        self._is_abandoned = True
        self._engine.checkpoints.end_run(self._steps)
        thread = await self._engine.state(self._thread_id)
        stored, todos = thread.messages, thread.state.get("todos")
        cut_off = self._context.reply.so_far() if self._context.reply else []
        known = {message.id for message in stored}
        unsaved = [m for m in (*self._opening["messages"], *cut_off) if m.id not in known]
        messages = [*stored, *unsaved]
        for call in last_batch(messages)[1]:
            started = self._context.started.get(call["id"])
            result = (started or step_of(call, thread.state)).cancelled(
                may_have_run=started is not None
            )
            announce_result(emit, result)
            messages.append(result)
        update = {
            **self._opening,
            **self._context.state.update(),
            "messages": messages,
            "todos": self._opening["todos"] if todos is None else todos,
            "resumed": [],
            "turn": turn_end("failed" if error else "stopped", error),
        }
        await self._engine.graph.aupdate_state(thread_config(self._thread_id), update, "model")

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        """Approval requests are emitted here, so that each is stored before anyone sees it."""
        steps, latest = self._steps.stored, None if self._is_abandoned else self._steps.latest
        with failure_logged(logger, "prune the thread's old checkpoints"):
            await self._engine.checkpoints.drop_steps(
                self._thread_id, steps[:-1] if latest else steps
            )
        after = StoredThread.at(latest) if latest else await self._engine.state(self._thread_id)
        if (grants := self._context.route.app.grants).are_on:
            await asyncio.to_thread(grants.settle, self._thread_id, after.interrupt_ids)
        await self._record_episode(after)
        for parked in after.waiting:
            if interrupt := decode_interrupt(parked["envelope"]):
                emit(interrupt)
        return after.values(), bool(after.waiting or after.client_calls)

    async def _record_episode(self, after: StoredThread) -> None:
        status = (after.state.get("turn") or {}).get("status")
        if status in ("done", "failed") and not is_by_hand(after.messages):
            current_params.set(after.params)
            await self._context.record_episode(after.messages, failed=status == "failed")


def thread_config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


def _close(step: Step, parked: ParkedCall | None, *, may_have_run: bool = True) -> ToolMessage:
    if parked is None:
        return step.cancelled(may_have_run=may_have_run)
    return replace(step, decision="deny").denied(
        Refusal(parked["key"], parked["candidate"], parked["detail"])
    )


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
