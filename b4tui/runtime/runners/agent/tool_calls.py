"""Attempting one tool call: it ends with a result, or waits for a person."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage

from b4tui.core.errors import B4Error
from b4tui.runtime.approvals.gates import Refusal
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.json_values import error_text
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import Step, announce_result, result_text
from b4tui.runtime.runners.agent.state import ParkedCall, PendingCall, ThreadState
from b4tui.runtime.runners.agent.subagents import run_subagent
from b4tui.runtime.tools.planning import NewPlan
from b4tui.runtime.tools.task import Delegation
from b4tui.runtime.tools.tool import Action, call_app

logger = logging.getLogger(__name__)


async def attempt_call(job: PendingCall, context: RunContext) -> ThreadState:
    """The call's change to the state. A store's failure ends the run: no model could mend it."""
    call_id, earlier = job["call"]["id"], job.get("after")
    if earlier:
        # The gates wait too: the earlier call may change where a path leads.
        await context.attempted[earlier].wait()
    policy = await asyncio.to_thread(context.route.app.rules.current)
    held = earlier in context.parked
    update = await _attempt(job, policy, context, held=held)
    if held or "prompts" in update:
        context.parked.add(call_id)
    for prompt in update.get("prompts", ()):
        await _address(prompt, context)
    for result in update.get("messages", ()):
        assert isinstance(result, ToolMessage)
        announce_result(context.emit, result)
    context.attempted[call_id].set()
    return update


async def _attempt(
    job: PendingCall, policy: Judge, context: RunContext, *, held: bool
) -> ThreadState:
    call = job["call"]
    step = Step(call, job["answers"][-1]["answer"] if job["answers"] else None)
    try:
        admitted = await asyncio.to_thread(context.route.admit, job, policy)
        if isinstance(admitted, Refusal):
            return {"messages": [step.denied(admitted)]}
        if not isinstance(admitted, Action):
            return {"prompts": [admitted]}
        if held:
            return {"held_jobs": [job]}
        step = context.started[call["id"]] = replace(step, confined=admitted.confined)
        context.emit("step", step.to_json("running"))
        return await _finish(job, step, await call_app(admitted.run), context)
    except BaseException as error:
        # A tool can raise CancelledError, KeyboardInterrupt or SystemExit of its own accord.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        if not isinstance(error, B4Error):
            logger.exception("The tool %s failed", call["name"])
        return {"messages": [step.failed(error_text(error))]}


async def _finish(job: PendingCall, step: Step, result: Any, context: RunContext) -> ThreadState:
    call = job["call"]
    if isinstance(result, NewPlan):
        plan = {"todos": result.todos}
        context.emit(
            "plan_update", plan if context.identity else {**plan, "tool_call_id": call["id"]}
        )
        return {"messages": [step.completed(result_text(plan))], "todos": result.todos}
    if isinstance(result, Delegation):
        answer = await run_subagent(context, job, result)
        if not isinstance(answer, str):
            return {"parked_tasks": [answer]}
        result = {"result": answer}
    return {"messages": [step.completed(await context.route.shorten(call, result_text(result)))]}


async def _address(prompt: ParkedCall, context: RunContext) -> None:
    """Add what a client needs to show and answer a prompt, beyond what its gate knows."""
    envelope = prompt["envelope"]
    if context.identity:
        # A subagent's messages are not in `/state`, so nothing else would give the whole call.
        envelope.setdefault("callId", context.identity["call_id"])
        envelope.update(subagent=context.identity["subagent"], args=prompt["job"]["call"]["args"])
    if envelope["kind"] == "subagent":
        envelope["threadId"] = context.thread_id
    grants = context.route.app.grants
    if token := await asyncio.to_thread(grants.issue, context.thread_id, envelope["interruptId"]):
        envelope["grant"] = token
