"""The agent loop: call the model, attempt its tool calls, and go round again.

A call that needs approval does not use LangGraph's `interrupt()`, which replays its node and
matches answers by position. It is parked in the state and the run ends. A resume is a new
run that clears what is parked and starts just the answered calls. So a finished call is never
replayed, and an answer is spent on disk before its tool starts.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from b4tui.core.errors import B4Error
from b4tui.runtime.approvals.tool_questions import reset_durability
from b4tui.runtime.runners.agent.by_hand import is_by_hand
from b4tui.runtime.runners.agent.client_tools import client_of, park_client_call, recorded
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.final_answer import call_for_answer
from b4tui.runtime.runners.agent.model_call import call_model
from b4tui.runtime.runners.agent.results import last_batch
from b4tui.runtime.runners.agent.state import PendingCall, ThreadState, turn_end
from b4tui.runtime.runners.agent.tool_calls import attempt_call
from b4tui.runtime.tools.tool import WORKSPACE_TOOL_NAMES

MAX_MODEL_CALLS = 250


async def begin_node(state: ThreadState, runtime: Runtime[RunContext]) -> list[Send] | str:
    runtime.context.state.load(state)
    runtime.context.messages = state["messages"]
    if not state["resumed"]:
        return "model"
    places = {call["id"]: place for place, call in enumerate(last_batch(state["messages"])[1])}
    return _dispatch(
        sorted(state["resumed"], key=lambda pending: places.get(pending["call"]["id"], 0))
    )


def _dispatch(calls: Iterable[PendingCall]) -> list[Send]:
    """The calls all start at once, and each workspace call waits for the one before it."""
    sends, previous = [], None
    for pending in calls:
        if pending["call"]["name"] in WORKSPACE_TOOL_NAMES:
            pending, previous = {**pending, "after": previous}, pending["call"]["id"]
        sends.append(Send("tool", pending))
    return sends


async def model_node(state: ThreadState, runtime: Runtime[RunContext]) -> Command[Any]:
    if state["prompts"] or state["parked_tasks"] or state["client_calls"]:
        return Command(goto=END)
    if is_by_hand(state["messages"]):
        return Command(update={"turn": turn_end("done")}, goto=END)
    context = runtime.context
    if (client := client_of(context.scope)) and client.only_closes:
        return Command(update={"turn": turn_end("stopped")}, goto=END)
    context.model_calls += 1
    if context.model_calls > MAX_MODEL_CALLS:
        raise B4Error(f"The run stopped at {MAX_MODEL_CALLS} model calls. Send a message to go on.")

    if response_format := context.route.response_format:
        update = await call_for_answer(state, context, response_format)
    else:
        update = await call_model(state, context)
    context.messages = [*state["messages"], *update["messages"]]
    calls = _dispatch(
        PendingCall(call=call, answers=[]) for call in last_batch(update["messages"])[1]
    )
    return Command(update=update, goto=END if update.get("turn") else calls or "model")


async def tool_node(state: PendingCall, runtime: Runtime[RunContext]) -> ThreadState:
    context = runtime.context
    if state["call"]["name"] in context.client_tools:
        return await park_client_call(state["call"], context)
    reset_durability()
    revision = context.state.revision
    async with recorded(state["call"], context):
        update = await attempt_call(state, context)
    return update if context.state.revision == revision else update | context.state.update()


def _build_graph() -> StateGraph[ThreadState, RunContext]:
    graph = StateGraph(ThreadState, RunContext)
    graph.add_node("model", model_node)
    graph.add_node("tool", tool_node, input_schema=PendingCall)
    graph.add_conditional_edges(START, begin_node)
    graph.add_edge("tool", "model")
    return graph


# Built on import, so that the fork server does it once for all reloads.
GRAPH = _build_graph()
SUBAGENT_GRAPH = GRAPH.compile(checkpointer=False)
