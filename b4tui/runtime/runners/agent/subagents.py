"""Running a subagent for a `task` call.

It runs the same graph as its parent, with no checkpoints of its own. If it parks, its state is
kept in its parent's, so one checkpoint holds every prompt of the thread.
"""

from __future__ import annotations

import uuid
from typing import cast

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig

from b4tui.core.errors import B4Error
from b4tui.core.models.reply_endings import IncompleteReplyError
from b4tui.runtime.json_values import error_text
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import announce_call
from b4tui.runtime.runners.agent.state import ParkedTask, PendingCall, ThreadState, waiting_prompts
from b4tui.runtime.tools.task import Delegation


async def run_subagent(parent: RunContext, job: PendingCall, task: Delegation) -> str | ParkedTask:
    """The subagent's final answer, or its state if it waits for a person."""
    child = parent.for_subagent(task.subagent, job["call"]["id"])
    start = {"description": child.route.description} if child.route.description else {}
    if parent.identity:
        start["parent_call_id"] = parent.identity["call_id"]
    child.emit("start", start)
    opening: ThreadState = job.get("child") or {
        "messages": [HumanMessage(task.input, id=str(uuid.uuid4()))],
        "resumed": [],
        "todos": child.route.first_plan,
    }
    for resumed in opening["resumed"]:
        announce_call(child.emit, resumed["call"], replayed=True)
    # With a thread id of its own, LangGraph does not take the run for part of its parent's.
    config: RunnableConfig = {"configurable": {"thread_id": parent.thread_id}}
    try:
        state = cast(
            ThreadState, await child.subagent_graph.ainvoke(opening, config, context=child)
        )
    except Exception as error:
        child.emit("end", {**start, "error": error_text(error)})
        if isinstance(error, IncompleteReplyError) and child.reply:
            said = "".join(message.text for message in child.reply.so_far()).strip()
            rest = f"\nIts unfinished answer:\n{said}" if said else ""
            raise B4Error(f"The subagent did not finish. {error.what}{rest}") from error
        raise
    if waiting_prompts(state):
        return ParkedTask(job=PendingCall(call=job["call"], answers=job["answers"]), child=state)
    answer = str(state["messages"][-1].text)
    child.emit("end", {**start, "final_message": answer})
    return answer
