"""Turning what models, tools and routes produce into JSON that can be stored and sent."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic_core import to_jsonable_python

from b4tui.core.errors import B4Error
from b4tui.core.jsontext import JsonObject
from b4tui.core.secrets import Secrets, secret_values
from b4tui.core.text import well_formed

MAX_DEPTH = 100
# Less, so that there is room for the messages and envelopes that come to hold the input.
MAX_INPUT_DEPTH = 64

_INT64 = range(-(2**63), 2**63)


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    """`value` as JSON data. Raises ValueError if it nests too deep or contains itself."""
    if depth < 0:
        raise ValueError("the value is nested too deeply")
    match value:
        case str():
            return well_formed(value)
        case None | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case bytes():
            return value.decode(errors="replace")
        case Mapping():
            return {well_formed(str(key)): plain(item, depth - 1) for key, item in value.items()}
        case list() | tuple():
            return [plain(item, depth - 1) for item in value]
        case BaseMessage():
            return plain(_envelope(value), depth - 1)
    return plain(to_jsonable_python(value, fallback=str), depth - 1)


def parse_storable(text: str) -> Any:
    """Parse JSON into data that the checkpointer can hold, or raise ValueError.

    An integer beyond 64 bits stays text, which a tool's `int` parameter reads back.
    """
    try:
        value = json.loads(
            text, strict=False, parse_int=lambda n: int(n) if int(n) in _INT64 else n
        )
    except RecursionError:
        raise ValueError("the value is nested too deeply") from None
    return plain(value, MAX_INPUT_DEPTH)


def reasoning_of(message: BaseMessage) -> str:
    """The model's thinking, wherever its provider puts it."""
    if isinstance(message.content, str):
        return str(message.additional_kwargs.get("reasoning_content") or "")
    blocks = message.content_blocks
    return "".join(block.get("reasoning", "") for block in blocks if block["type"] == "reasoning")


def error_text(error: BaseException) -> str:
    """An exception's message, fit for the wire: providers quote keys, and drivers quote URLs."""
    text = str(error)
    if not isinstance(error, B4Error):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return well_formed(Secrets(secret_values(os.environ)).mask(text))


def _envelope(message: BaseMessage) -> JsonObject:
    """A message as LangChain JS serializes it, which is not quite what `dumpd` gives."""
    extra = {k: v for k, v in message.additional_kwargs.items() if k != "reasoning_content"}
    fields: JsonObject = {
        "content": message.content,
        "id": message.id,
        "additional_kwargs": extra,
        "response_metadata": message.response_metadata,
    }
    if isinstance(message, ToolMessage):
        fields.update(tool_call_id=message.tool_call_id, name=message.name, status=message.status)
    elif isinstance(message, AIMessage):
        fields["tool_calls"] = message.tool_calls
        if message.usage_metadata:
            fields["usage_metadata"] = message.usage_metadata
        if reasoning := reasoning_of(message):
            fields["content"] = [
                {"type": "reasoning", "reasoning": reasoning},
                {"type": "text", "text": message.text},
            ]
    path = ["langchain_core", "messages", type(message).__name__]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}
