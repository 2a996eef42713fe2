"""Running a graph on a thread: how a turn opens, pauses and ends, and how a thread is forked."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.errors import B4Error
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.decoder import decode_interrupt
from b4tui.protocol.events import Done, Emit
from b4tui.runtime.auth.graph_user import user_config
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.errors import RequestError
from b4tui.runtime.json_values import whole_result
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.describe_graph import is_chat
from b4tui.runtime.loading.graph_factory import open_graph
from b4tui.runtime.runners.agent.results import Step, last_batch
from b4tui.runtime.runners.call_recorder import answer_entries, recording_into
from b4tui.runtime.runners.graph import pauses
from b4tui.runtime.runners.graph.callbacks import AnswerCheck, NodeCallbacks
from b4tui.runtime.runners.graph.relay import Relay
from b4tui.runtime.runners.graph.route_checkpoints import RouteCheckpoints
from b4tui.runtime.runners.plain import TranscribingRunner, app_code
from b4tui.runtime.runners.route_runner import Resumption, RunScope, Turn
from b4tui.runtime.runners.stored_transcript import TranscribedThread, Transcriber

logger = logging.getLogger(__name__)

Graph = Pregel[Any, Any, Any, Any]


@dataclass
class GraphRunner(TranscribingRunner):
    app: LoadedApp
    closes_requests = True

    def __post_init__(self) -> None:
        self._saver = RouteCheckpoints(self.checkpoints, self.route_id)
        self._latest: Graph | None = None
        """The graph as it was last made, so that reading a thread does not call a factory."""

    @asynccontextmanager
    async def opened(
        self, thread_id: str, settings: JsonObject, *, to_run: bool = True
    ) -> AsyncIterator[tuple[Graph, RunnableConfig]]:
        """The graph on the runtime's checkpointer and store, with the thread's config."""
        # As on LangGraph's server, older graphs find the context in `configurable`.
        configurable = {**settings["configurable"], **settings["context"], "thread_id": thread_id}
        config: RunnableConfig = {"configurable": configurable | user_config()}
        async with open_graph(
            self.target, config, self.app.store, settings["context"], to_run=to_run
        ) as graph:
            store = self.app.store if graph.store is None else graph.store
            self._latest = graph.copy({"checkpointer": self._saver, "store": store})
            yield self._latest, config

    async def read(self, thread_id: str) -> TranscribedThread:
        thread = TranscribedThread.of_values({}, await self._transcript(thread_id).load())
        if thread.checkpoint_id is None:
            return thread
        try:
            if self._latest is None:
                async with self.opened(thread_id, thread.settings, to_run=False):
                    pass
            assert self._latest is not None
            state = await _latest_state(self._latest, {"configurable": {"thread_id": thread_id}})
        except Exception as error:  # The transcript can still be shown, and a run will say more.
            logger.warning("Could not read the state of %s: %s", self.route_id, error_text(error))
            return thread
        return TranscribedThread(state, thread.transcript)

    def start(self, scope: RunScope, before: TranscribedThread, given: Any) -> Turn:
        transcriber = Transcriber(before)
        return GraphTurn(self, scope, transcriber, transcriber.open(scope, given), given)

    def resume(self, scope: RunScope, before: TranscribedThread) -> Resumption:
        transcriber = Transcriber(before)
        transcriber.note("resume")
        return partial(GraphTurn, self, scope, transcriber, before.settings, None)

    async def fork_turns(self, thread_id: str, new_id: str, turns: int) -> None:
        transcript = await self._transcript(thread_id).load()
        count = transcript.turn_start(turns)
        if count == len(transcript.entries):
            await self._saver.copy(thread_id, new_id, None)
        elif checkpoint_id := transcript.entries[count]["checkpointId"]:
            await self._saver.copy(thread_id, new_id, checkpoint_id)
        await self._copy_entries(transcript, new_id, count)

    async def fork(self, thread_id: str, new_id: str, checkpoint_id: str) -> bool:
        """Give `new_id` the thread up to a node's start. Returns whether it waits there."""
        transcript = await self._transcript(thread_id).load()
        starts = (
            index
            for index, entry in enumerate(transcript.entries)
            if entry["type"] == "node_start" and entry["data"].get("checkpointId") == checkpoint_id
        )
        if (count := next(starts, None)) is None:
            raise RequestError(404, "No step starts from this checkpoint", "step_not_found")
        # On a resume, LangGraph would skip a subgraph whose last stored run has ended.
        await self._saver.copy(thread_id, new_id, checkpoint_id, subgraphs=False)
        await self._copy_entries(transcript, new_id, count)
        copy = await self.read(new_id)
        async with self.opened(new_id, copy.settings, to_run=False) as (graph, config):
            requests = pauses.requests_of(await graph.aget_state(config), {})
        if requests:
            await asyncio.to_thread(self.issue_grants, new_id, requests)
            await copy.transcript.add([{"type": "waiting", "data": requests}])
        return bool(requests)

    def issue_grants(self, thread_id: str, requests: list[JsonObject]) -> None:
        """Give each request its grant, and void the thread's older ones. It blocks."""
        envelopes = [request["envelope"] for request in requests]
        for envelope in envelopes:
            if grant := self.app.grants.issue(thread_id, envelope["interruptId"]):
                envelope["grant"] = grant
        self.app.grants.settle(thread_id, [envelope["interruptId"] for envelope in envelopes])


@dataclass
class GraphTurn:
    runner: GraphRunner
    scope: RunScope
    transcriber: Transcriber
    settings: JsonObject
    given: Any
    answers: Mapping[str, FullAnswer] | None = None

    def __post_init__(self) -> None:
        self._relay = Relay(self.runner.route_id, self.runner.app.app.root, self.transcriber.emit)
        self._done = Done()
        self._output: Any = None
        self._requests: list[JsonObject] = []

    async def run(self, emit: Emit) -> None:
        self.transcriber.viewers = emit
        await self.transcriber.save()
        before = self.transcriber.before
        if self.answers is not None:
            by_call = pauses.answers_by_call(before.requests, self.answers)
            self._relay.pick_up(before.transcript.last_turn(), by_call)
            if debugger_is_on():
                self.transcriber.recording += answer_entries(before.requests, self.answers)
            if pauses.is_declined(before.requests, self.answers):
                raise asyncio.CancelledError
        async with self.runner.opened(self.scope.thread_id, self.settings) as (graph, config):
            held = pauses.held_calls(before.requests, self._relay.calls)
            config["callbacks"] = [
                AnswerCheck(held),
                NodeCallbacks(self._relay, self.runner.app.app.root),
            ]
            with app_code(self.scope), recording_into(self.transcriber.recording.append):
                if self.answers is None:
                    graph_input = await _with_history_mended(graph, config, self.given, before)
                    output = await self._stream(graph, config, graph_input)
                else:
                    output = await self._resume(graph, config, self.answers)
            state = await graph.aget_state(config, subgraphs=True)
        stops = graph.interrupt_after_nodes
        after = [name for name in self._relay.last_step if name in stops or stops == "*"]
        self._requests = pauses.requests_of(state, self._relay.calls, after)
        self._relay.close("interrupted")
        self._output = whole_result(output)
        # A chat's output is its whole history, which the transcript has already.
        self._done = Done(None if is_chat(graph) else self._output)

    async def abandon(self, emit: Emit, error: str | None) -> None:
        self.transcriber.viewers = emit
        self._relay.close("failed" if error else "cancelled", error or "")
        self._done, self._requests = Done(error=error or "", cancelled=not error), []

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        """Approval requests are emitted here, so that each is stored before anyone sees it."""
        await asyncio.to_thread(self.runner.issue_grants, self.scope.thread_id, self._requests)
        if self._requests:
            self.transcriber.note("waiting", self._requests)
        else:
            self.transcriber.end(self._done)
        await self.transcriber.save()
        for request in self._requests:
            if interrupt := decode_interrupt(request["envelope"]):
                emit(interrupt)
        return self._output, bool(self._requests)

    async def _resume(
        self, graph: Graph, config: RunnableConfig, answers: Mapping[str, FullAnswer]
    ) -> Any:
        """Give the answers to the graph, unless it would now take them for other calls."""
        requests = self.transcriber.before.requests
        if pauses.could_stray(requests, self._relay.calls):
            output = await self._stream(graph, config, None)  # With no answers, it asks again.
            state = await graph.aget_state(config, subgraphs=True)
            if not pauses.ask_the_same(requests, pauses.requests_of(state, {})):
                if any(each.choice == "deny" or each.args is not None for each in answers.values()):
                    raise B4Error(  # New prompts would forget a denial or an edit.
                        "The graph now asks about other calls, so your answers were not used. "
                        "Send a message to go on."
                    )
                return output
        return await self._stream(graph, config, pauses.resume_input(requests, answers))

    async def _stream(self, graph: Graph, config: RunnableConfig, graph_input: Any) -> Any:
        """Run the graph until it ends or pauses, and return what `invoke` would."""
        output = None
        # Not `durability="sync"`: a nested graph with no checkpointer inherits that, and fails.
        stream: Any = graph.astream(
            graph_input,
            config,
            context=self.settings["context"] if graph.context_schema else None,
            stream_mode=["checkpoints", "tasks", "values"],
            output_keys=graph.output_channels,
            subgraphs=True,
        )
        async with aclosing(stream):
            async for namespace, mode, data in stream:
                if mode != "values":
                    self._relay.take(namespace, mode, data)
                    await self.transcriber.save()
                elif not namespace:
                    output = data
        if isinstance(output, dict):
            return {key: value for key, value in output.items() if key != "__interrupt__"}
        return output


async def _with_history_mended(
    graph: Graph, config: RunnableConfig, given: Any, before: TranscribedThread
) -> Any:
    """A chat's input, after the messages that stopped runs left out of the state."""
    channel = graph.channels.get("messages")
    if channel is None or isinstance(channel, LastValue) or not isinstance(given, dict):
        return given
    state = await _latest_state(graph, config)
    # An input that failed may be one that the graph refuses, so it is not given again.
    inputs = before.transcript.inputs_since_failure()
    checkpoint_id = state.config["configurable"].get("checkpoint_id")
    untaken = [entry["data"] for entry in inputs if entry["checkpointId"] == checkpoint_id]
    if len(inputs) > len(untaken) and (state.metadata or {}).get("source") == "input":
        # The graph stored an input, mended already, but had not yet put it in its state.
        assert isinstance(graph.checkpointer, RouteCheckpoints)
        saved = await graph.checkpointer.aget_tuple(state.config)
        missing = _sent(saved and saved.checkpoint["channel_values"].get(START))
    else:
        missing = await _missing_results(graph, state, before)
    missing += [message for earlier in untaken for message in _sent(earlier)]
    return {**given, "messages": [*missing, *_sent(given)]} if missing else given


async def _missing_results(
    graph: Graph, state: StateSnapshot, before: TranscribedThread
) -> list[Any]:
    """A result for each call that the last run left open, as providers refuse such a history."""
    messages = _messages(state)
    # Results that came in a step that never ended are discarded unless written again.
    kept = _messages(await graph.aget_state(state.config)) if state.tasks else messages
    unrun = {request["envelope"].get("toolCallId") for request in before.requests}
    closed = [
        Step(call).cancelled(may_have_run=call["id"] not in unrun)
        for call in last_batch(messages)[1]
    ]
    return [*messages[len(kept) :], *closed]


def _sent(graph_input: Any) -> list[Any]:
    sent = graph_input.get("messages", []) if isinstance(graph_input, dict) else []
    return [*sent] if isinstance(sent, list) else [sent]


async def _latest_state(graph: Graph, config: RunnableConfig) -> StateSnapshot:
    """The state with the writes of an unfinished step, unless a reducer refuses those."""
    try:
        return await graph.aget_state(config)
    except Exception:
        assert isinstance(graph.checkpointer, RouteCheckpoints)
        if (saved := await graph.checkpointer.aget_tuple(config)) is None:
            raise
        return await graph.aget_state(saved.config)


def _messages(state: StateSnapshot) -> list[Any]:
    messages = state.values.get("messages")
    return messages if isinstance(messages, list) else []
