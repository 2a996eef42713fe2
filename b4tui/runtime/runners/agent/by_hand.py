"""A turn in which a person makes the tool call. It is stored as any other, and has no model."""

from __future__ import annotations

import uuid
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolCall

from b4tui.protocol.hand_call import HandCall

_MARK = "b4_by_hand"


def synthetic_reply(call: HandCall) -> AIMessage:
    """The reply that a model would have made, so that a model can go on with the thread."""
    made = ToolCall(name=call.name, args=call.args, id=f"hand_{uuid.uuid4().hex[:16]}")
    return AIMessage("", id=str(uuid.uuid4()), tool_calls=[made], response_metadata={_MARK: True})


def is_by_hand(messages: Sequence[AnyMessage]) -> bool:
    """Whether the messages end with such a reply and its result."""
    last = next((message for message in reversed(messages) if message.type != "tool"), None)
    return last is not None and _MARK in last.response_metadata
