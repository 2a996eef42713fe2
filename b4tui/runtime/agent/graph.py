"""The agent loop: call the model, attempt its tool calls in parallel, and go round again.

A call that needs approval does not use LangGraph's `interrupt()`, which replays its node and
matches answers by position. It writes a prompt to the state and the run ends. A resume is a new
run that clears the prompts and starts just the answered calls. So a finished call is never
replayed, and an answer is spent on disk before its tool starts.
"""

from __future__ import annotations

import asyncio
import logging
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from b4tui.core.errors import B4Error
from b4tui.runtime.agent.gates import Refusal
from b4tui.runtime.agent.models import explained_failures
from b4tui.runtime.agent.reply import Reply
from b4tui.runtime.agent.results import Emit, Step, announce_result
from b4tui.runtime.agent.route import AgentRoute
from b4tui.runtime.agent.state import Job, Prompt, ThreadState, turn_end
from b4tui.runtime.permissions import Judge
from b4tui.runtime.tools.tool import Action, call_app
from b4tui.runtime.values import error_text

MAX_MODEL_CALLS = 250

logger = logging.getLogger(__name__)


@dataclass
class RunContext:
    """What a run is doing now, which is what there is to tidy up if it is cut off."""

    route: AgentRoute
    thread_id: str
    model_calls: int = 0
    reply: Reply | None = None
    started: dict[str | None, Step] = field(default_factory=dict)


def build_graph() -> StateGraph[ThreadState, RunContext]:
    graph = StateGraph(ThreadState, RunContext)
    graph.add_node("model", _call_model)
    graph.add_node("tool", _call_tool, input_schema=Job)
    graph.add_conditional_edges(START, _begin)
    graph.add_edge("tool", "model")
    return graph


async def _begin(state: ThreadState) -> list[Send] | str:
    return [Send("tool", job) for job in state["resumed"]] or "model"


async def _call_model(state: ThreadState, runtime: Runtime[RunContext]) -> Command[Any]:
    if state["prompts"]:
        return Command(goto=END)
    context, emit = runtime.context, _emitter(runtime)
    context.model_calls += 1
    if context.model_calls > MAX_MODEL_CALLS:
        raise B4Error(f"The run stopped at {MAX_MODEL_CALLS} model calls. Send a message to go on.")

    history = state["messages"]
    model, request = await asyncio.to_thread(context.route.model_request, history)
    used_ids = (call["id"] for m in history if isinstance(m, AIMessage) for call in m.tool_calls)
    reply = context.reply = Reply(emit, used_ids)
    with explained_failures(context.route.app.env_file):
        async for chunk in model.astream(request):
            reply.add(chunk)
    message = reply.finish()
    if not message.tool_calls:
        return Command(update={"messages": [message], "turn": turn_end("done")})

    jobs, rejected = [], []
    for call in message.tool_calls:
        if fault := reply.faults.get(call["id"]):
            rejected.append(Step(call).failed(fault))
            announce_result(emit, rejected[-1])
        else:
            jobs.append(Send("tool", Job(call=call, answers=[])))
    return Command(update={"messages": [message, *rejected]}, goto=jobs or "model")


async def _call_tool(state: Job, runtime: Runtime[RunContext]) -> ThreadState:
    emit = _emitter(runtime)
    # Outside the attempt: an unreadable rule file ends the run, and is not for the model to fix.
    policy = await asyncio.to_thread(runtime.context.route.app.rules.current)
    outcome = await _attempt(state, policy, runtime.context, emit)
    if not isinstance(outcome, ToolMessage):
        context, envelope = runtime.context, outcome["envelope"]
        issue = partial(context.route.app.grants.issue, context.thread_id, envelope["interruptId"])
        if token := await asyncio.to_thread(issue):
            envelope["grant"] = token
        return {"prompts": [outcome]}
    announce_result(emit, outcome)
    return {"messages": [outcome]}


async def _attempt(
    job: Job, policy: Judge, context: RunContext, emit: Emit
) -> ToolMessage | Prompt:
    call = job["call"]
    step = Step(call, job["answers"][-1]["answer"] if job["answers"] else None)
    try:
        admitted = await asyncio.to_thread(context.route.admit, job, policy)
        if isinstance(admitted, Refusal):
            return step.denied(admitted)
        if not isinstance(admitted, Action):
            return admitted
        context.started[call["id"]] = step
        emit("step", step.to_json("running"))
        return step.completed(await call_app(admitted.run))
    except (Exception, SystemExit) as error:
        if not isinstance(error, B4Error):
            logger.exception("The tool %s failed", call["name"])
        return step.failed(error_text(error))


def _emitter(runtime: Runtime[RunContext]) -> Emit:
    return lambda event, data: runtime.stream_writer((event, data))
