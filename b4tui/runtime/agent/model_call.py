"""One model call: the stored history goes out as a request, and the reply comes back."""

from __future__ import annotations

import asyncio

from langchain_core.messages import AnyMessage

from b4tui.runtime.agent.context import RunContext
from b4tui.runtime.agent.reply import Reply
from b4tui.runtime.agent.results import Step, announce_result
from b4tui.runtime.agent.state import ThreadState, turn_end


async def call_model(state: ThreadState, context: RunContext) -> ThreadState:
    """The reply, with a result for each call that cannot be attempted, or else the turn's end."""
    route, history = context.route, state["messages"]
    shown, summary = await route.summarizer.condense(history, state.get("summary"))
    model, request = await asyncio.to_thread(route.model_request, shown, state.get("todos"))
    context.call_ids.update(c["id"] for m in history if m.type == "ai" for c in m.tool_calls)
    reply = context.reply = Reply(context.emit, context.call_ids)
    message = await reply.read(model, request, route.app.env_file)
    if not message.tool_calls:
        return {"messages": [message], "summary": summary, "turn": turn_end("done")}

    messages: list[AnyMessage] = [message]
    for call in message.tool_calls:
        if fault := reply.faults.get(call["id"]):
            messages.append(rejected := Step(call).failed(fault))
            announce_result(context.emit, rejected)
    return {"messages": messages, "summary": summary}
