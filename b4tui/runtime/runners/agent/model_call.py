"""One model call: the stored history goes out as a request, and the reply comes back."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from langchain_core.messages import AIMessage, AnyMessage

from b4tui.core.errors import B4Error
from b4tui.core.models.reply_endings import BadEnding, IncompleteReplyError
from b4tui.protocol.events import Notice
from b4tui.protocol.messages import HISTORY_SHORTENED
from b4tui.runtime.models.adjustments import Adjustments, is_overflow, room_after
from b4tui.runtime.models.recording import calling, calls_by, note_turn
from b4tui.runtime.models.reply import StreamedReply
from b4tui.runtime.models.request import (
    ORIGIN_KEY,
    Briefing,
    Destination,
    ModelRequest,
    build_request,
)
from b4tui.runtime.models.shortening import MIN_ROOM
from b4tui.runtime.runners.agent.client_tools import with_client_additions
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import Step, announce_call, announce_result
from b4tui.runtime.runners.agent.state import ThreadState, turn_end
from b4tui.runtime.runners.agent.summaries import Condensed

MAX_UNREADABLE_REPLIES = 3

_SHORTENED = (
    "The thread is too long for the model's context window, so the model does not see its oldest "
    "messages, or the middle of very long ones. The stored thread is whole."
)


async def call_model(
    state: ThreadState, context: RunContext, reminder: Sequence[AnyMessage] = ()
) -> ThreadState:
    """The reply, with a result for each call that cannot be attempted, or else the turn's end.

    A `reminder` is sent after the history, and is not stored.
    """
    route, history = context.route, state["messages"]
    if context.subagent is None:
        note_turn(history)
    with calls_by("summary", context.subagent, context.task_call_id):
        condensed = await route.summarizer.condense(history, state.get("summary"))
    context.call_ids.update(c["id"] for m in history if m.type == "ai" for c in m.tool_calls)
    reply = context.reply = StreamedReply(context.emit, context.call_ids)
    with calls_by("agent", context.subagent, context.task_call_id):
        message = await _ask(context, reply, state, condensed, reminder)
    if not message.tool_calls:
        return {"messages": [message], "summary": condensed.summary, "turn": turn_end("done")}

    is_unreadable = len(reply.faults) == len(message.tool_calls)
    context.unreadable_replies = context.unreadable_replies + 1 if is_unreadable else 0
    if context.unreadable_replies == MAX_UNREADABLE_REPLIES:
        raise reply.fail(BadEnding("malformed_call"))
    for call in message.tool_calls:
        announce_call(context.emit, call, reply.id)

    messages: list[AnyMessage] = [message]
    for call in message.tool_calls:
        if fault := reply.faults.get(call["id"]):
            messages.append(rejected := Step(call).failed(fault))
            announce_result(context.emit, rejected)
    return {"messages": messages, "summary": condensed.summary}


async def _ask(
    context: RunContext,
    reply: StreamedReply,
    state: ThreadState,
    condensed: Condensed,
    reminder: Sequence[AnyMessage],
) -> AIMessage:
    """Send the request, and again with an adjustment for as long as a rejection suggests one."""
    route, history = context.route, [*condensed.messages, *reminder]

    def prepare() -> tuple[Briefing, Destination, Adjustments, Adjustments, ModelRequest]:
        briefing = route.briefing(context.scope, state.get("todos")).followed_by(condensed.lead)
        briefing, destination = with_client_additions(briefing, context), route.destination()
        expected = Adjustments.expected(destination.provider, destination.name)
        adjustments = route.adjustments.get(context.scope.thread_id, expected)
        request = build_request(history, briefing, destination, adjustments)
        return briefing, destination, expected, adjustments, request

    briefing, destination, expected, adjustments, request = await asyncio.to_thread(prepare)
    is_told = _turn_has_notice(history)
    while True:
        if request.is_shortened and not is_told:
            reply.notify(Notice("warning", HISTORY_SHORTENED, _SHORTENED))
            is_told = True
        try:
            with calling(is_ours=destination.is_ours):
                message = await reply.read(request.model, request.messages, route.app.env_file)
            break
        except IncompleteReplyError:
            raise
        except B4Error as rejection:
            adjustments = _adjusted(adjustments, rejection, request, briefing)
        request = await asyncio.to_thread(
            build_request, history, briefing, destination, adjustments
        )
    if adjustments != expected:
        route.adjustments[context.scope.thread_id] = adjustments
    if not reply.faults:  # Or its blocks would take the broken arguments back to the provider.
        message.response_metadata[ORIGIN_KEY] = request.origin
    return message


def _adjusted(
    adjustments: Adjustments, rejection: B4Error, request: ModelRequest, briefing: Briefing
) -> Adjustments:
    """What to try after this rejection, which is raised if there is nothing."""
    if not is_overflow(rejection):
        if changed := adjustments.after(rejection, request.history):
            return changed
        raise rejection
    sent = min(request.history_size, adjustments.room or request.history_size)
    if sent <= MIN_ROOM:
        raise B4Error(
            "The model's context window has no room for messages beside the system prompt and the "
            f"tools. Shorten those, or give the model a larger window. {rejection}"
        ) from rejection
    return replace(adjustments, room=room_after(rejection, sent, briefing.size))


def _turn_has_notice(history: Sequence[AnyMessage]) -> bool:
    turn = takewhile(lambda message: message.type != "human", reversed(history))
    notices = (each for m in turn for each in m.additional_kwargs.get("b4_notices", ()))
    return any(notice["code"] == HISTORY_SHORTENED for notice in notices)
