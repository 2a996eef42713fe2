"""Attempting one tool call: it ends with a result, or waits for a person."""

from __future__ import annotations

import asyncio
import logging
import uuid
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import HumanMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from b4tui.core.errors import B4Error
from b4tui.core.models.reply_endings import IncompleteReplyError
from b4tui.core.text.error_text import error_text
from b4tui.protocol.events import PlanUpdate, SubagentEnd, SubagentStart, Todo
from b4tui.runtime.approvals.gates import Refusal
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.approvals.tool_questions import park_question, supply_values
from b4tui.runtime.debugging.tracebacks import diagnose
from b4tui.runtime.models.recording import calls_by
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import Step, announce_call, announce_result, result_text
from b4tui.runtime.runners.agent.state import (
    ParkedCall,
    ParkedTask,
    PendingCall,
    ThreadState,
    parked_calls,
)
from b4tui.runtime.tools.agent_tools import Delegation, NewPlan
from b4tui.runtime.tools.content_blocks import as_rich
from b4tui.runtime.tools.injection import CallContext, current_call
from b4tui.runtime.tools.tool import Action, RichResult, call_app
from b4tui.sdk.params import running

logger = logging.getLogger(__name__)


async def attempt_call(pending: PendingCall, context: RunContext) -> ThreadState:
    """The call's change to the state. A store's failure ends the run: no model could mend it."""
    call_id, earlier = pending["call"]["id"], pending.get("after")
    if earlier:
        # The gates wait too: the earlier call may change where a path leads.
        await context.attempted[earlier].wait()
    policy = await asyncio.to_thread(context.scope.workspace.rules.current)
    held = earlier in context.parked
    update = await _attempt(pending, policy, context, held=held)
    if held or "prompts" in update:
        context.parked.add(call_id)
    for parked in update.get("prompts", ()):
        await _address(parked, context)
    for result in update.get("messages", ()):
        assert isinstance(result, ToolMessage)
        announce_result(context.emit, result)
    context.attempted[call_id].set()
    return update


async def _attempt(
    pending: PendingCall, policy: Judge, context: RunContext, *, held: bool
) -> ThreadState:
    call = pending["call"]
    step = Step.of(pending)
    supply_values(pending)
    _show_run_to_tool(call, context)
    try:
        admitted = await context.route.admit_call(context.scope, pending, policy)
        if isinstance(admitted, Refusal):
            return {"messages": [step.denied(admitted)]}
        if not isinstance(admitted, Action):
            return {"prompts": [admitted]}
        if held:
            return {"held_jobs": [pending]}
        writes_workspace = admitted.confined or call["name"] in ("writeFile", "editFile")
        sandboxed = bool(writes_workspace and context.route.app.config.sandbox)
        step = replace(step, confined=admitted.confined, sandboxed=sandboxed)
        context.started[call["id"]] = step
        context.emit(step.event("running"))
        try:
            with (
                calls_by("tool", context.subagent, context.task_call_id, call["id"]),
                step.printed.capturing(),
            ):
                result = await call_app(admitted.run)
        except GraphInterrupt as raised:
            return {"prompts": [park_question(pending, raised)]}
        return await _finish(pending, step, result, context)
    except BaseException as error:
        # A tool can raise CancelledError, KeyboardInterrupt or SystemExit of its own accord.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        if not isinstance(error, B4Error):
            logger.exception("The tool %s failed", call["name"])
        failure = await asyncio.to_thread(diagnose, error, context.route.app.app.root)
        return {"messages": [replace(step, failure=failure).failed(error_text(error))]}


async def _finish(
    pending: PendingCall, step: Step, result: Any, context: RunContext
) -> ThreadState:
    call, result = pending["call"], context.state.take(result)
    if isinstance(result, NewPlan):
        todos = result.todos
        context.emit(
            PlanUpdate([Todo(**t) for t in todos], None if context.subagent else call["id"])
        )
        return {"messages": [step.completed(result_text({"todos": todos}))], "todos": todos}
    if isinstance(result, Delegation):
        answer = await _run_subagent(context, pending, result)
        if not isinstance(answer, str):
            return {"parked_tasks": [answer]}
        result = {"result": answer}
    rich = as_rich(result) or RichResult(result_text(result))
    if rich.state:
        context.state.write(rich.state)
    message = step.completed(await context.route.shorten(context.scope, call, rich.text))
    if rich.images:
        message.content = [{"type": "text", "text": message.text}, *rich.images]
    message.artifact = rich.artifact
    return {"messages": [message]}


def _show_run_to_tool(call: ToolCall, context: RunContext) -> None:
    """Set what `current_run()` and injected parameters read. Each call has a task of its own."""
    running.set(context.scope.as_current_run(context.state.read))
    current_call.set(
        CallContext(
            str(call["id"]), lambda: deepcopy(context.messages), lambda: context.route.app.store
        )
    )


async def _run_subagent(
    parent: RunContext, pending: PendingCall, task: Delegation
) -> str | ParkedTask:
    """The subagent's final answer, or its state if it waits for a person.

    It runs its parent's graph, with no checkpoints of its own. A parked subagent's state is kept
    in its parent's, so one checkpoint holds every approval request of the thread.
    """
    child = parent.for_subagent(task.subagent, pending["call"]["id"])
    about = child.route.description or None, parent.task_call_id
    child.emit(SubagentStart(task.subagent, *about))
    opening: ThreadState = pending.get("child") or {
        "messages": [HumanMessage(task.input, id=str(uuid.uuid4()))],
        "resumed": [],
        "todos": child.route.first_plan,
    }
    for resumed in opening["resumed"]:
        announce_call(child.emit, resumed["call"])
    # With a thread id of its own, LangGraph does not take the run for part of its parent's.
    config: RunnableConfig = {"configurable": {"thread_id": parent.scope.thread_id}}
    try:
        state = cast(
            ThreadState, await child.subagent_graph.ainvoke(opening, config, context=child)
        )
    except Exception as error:
        child.emit(SubagentEnd(error_text(error), None, *about))
        await child.record_episode(opening["messages"], failed=True)
        if isinstance(error, IncompleteReplyError) and child.reply:
            said = "".join(message.text for message in child.reply.so_far()).strip()
            rest = f"\nIts unfinished answer:\n{said}" if said else ""
            raise B4Error(f"The subagent did not finish. {error.what}{rest}") from error
        raise
    if parked_calls(state):
        return ParkedTask(
            job=PendingCall(call=pending["call"], answers=pending["answers"]), child=state
        )
    await child.record_episode(state["messages"], failed=False)
    answer = str(state["messages"][-1].text)
    child.emit(SubagentEnd("", answer, *about))
    return answer


async def _address(parked: ParkedCall, context: RunContext) -> None:
    """Add what a client needs to show and answer a request, beyond what its gate knows."""
    envelope, thread_id = parked["envelope"], context.scope.thread_id
    if context.subagent:
        # A subagent's messages are not in `/state`, so nothing else would give the whole call.
        envelope.setdefault("callId", context.task_call_id)
        envelope.update(subagent=context.subagent.name, args=parked["job"]["call"]["args"])
    if envelope["kind"] == "subagent":
        envelope["threadId"] = thread_id
    grants = context.route.app.grants
    if token := await asyncio.to_thread(grants.issue, thread_id, envelope["interruptId"]):
        envelope["grant"] = token
