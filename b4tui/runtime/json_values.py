"""Turning what models, tools and routes produce into JSON that can be stored and sent."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sized
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic_core import to_jsonable_python

from b4tui.core.errors import B4Error
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.debugging.switch import with_allowed_diagnostics

MAX_DEPTH = 100
# Less, so that there is room for the messages and envelopes that come to hold the input.
MAX_INPUT_DEPTH = 64

_INT64 = range(-(2**63), 2**63)


def plain(value: Any, depth: int = MAX_DEPTH, other: Callable[[Any], Any] = str) -> Any:
    """`value` as JSON data, with `other` for what has no JSON form.

    Raises ValueError if it nests too deep or contains itself.
    """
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
            return {well_formed(str(k)): plain(item, depth - 1, other) for k, item in value.items()}
        case list() | tuple():
            return [plain(item, depth - 1, other) for item in value]
        case BaseMessage():
            return plain(_envelope(value), depth - 1)
    return plain(to_jsonable_python(value, fallback=other), depth - 1, other)


def whole_result(result: Any) -> Any:
    """What app code returned, as JSON data with nothing left out."""
    try:
        return plain(result, other=_contents)
    except (TypeError, ValueError) as error:
        raise B4Error(
            f"The code ran, but its result cannot be sent: {error}. It must return text, numbers, "
            "lists, dicts, dataclasses or pydantic models."
        ) from error


def _contents(value: Any) -> Any:
    """An object's whole contents. Tables and arrays shorten their printout, so it will not do."""
    kind = type(value)
    if hasattr(kind, "to_csv"):  # pandas
        return value.to_csv()
    if hasattr(kind, "tolist"):  # NumPy, PyTorch and `array`
        return value.tolist()
    if callable(getattr(value, "keys", None)):  # Database rows
        return dict(value)
    if isinstance(value, Sized) or str(value) == object.__repr__(value):
        raise ValueError(f"{kind.__module__}.{kind.__qualname__} has no JSON form")
    return str(value)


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
        fields["additional_kwargs"] = with_allowed_diagnostics(extra)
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
