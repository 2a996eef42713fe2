"""Fitting a history into a context window. Sizes are bytes, which cost little to count."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage

from b4tui.core.text.json_text import dump_json

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1000
MIN_ROOM = 800

_MEDIA_TYPES = ("image", "image_url", "audio", "input_audio", "video", "file", "document")
_MESSAGE_OVERHEAD = 40
_MIN_CLIP = 200


def media_count(message: BaseMessage) -> int:
    if isinstance(message.content, str):
        return 0
    return sum(isinstance(p, dict) and p.get("type") in _MEDIA_TYPES for p in message.content)


def size_of(message: AnyMessage) -> int:
    if isinstance(message, AIMessage):
        reasoning = message.additional_kwargs.get("reasoning_content", "")
        text = dump_json([message.content, reasoning, message.tool_calls])
    else:
        text = message.text
    media = media_count(message) * MEDIA_TOKENS * BYTES_PER_TOKEN
    return _MESSAGE_OVERHEAD + len(text.encode(errors="replace")) + media


def shorten(history: Sequence[AnyMessage], room: int) -> list[AnyMessage] | None:
    """The history cut down to `room`, or None if it fits as it is.

    Long messages lose their middle, and then the oldest steps go. The newest step stays, as does
    the user's message that the first remaining step answers.
    """
    if sum(map(size_of, history)) <= room:
        return None
    asked = max((i for i, m in enumerate(history) if m.type == "human"), default=0)
    limit = room // 2
    while True:
        clipped = [_clip(m, limit * 3 // 2 if i == asked else limit) for i, m in enumerate(history)]
        kept = _without_oldest(clipped, room)
        if limit <= _MIN_CLIP or sum(map(size_of, kept)) <= room:
            return kept
        limit //= 2


def text_only(message: AnyMessage, text: str | None = None) -> AnyMessage:
    """A message's words and calls, with no attachment and nothing that only its maker can read."""
    text = str(message.text) if text is None else text
    if isinstance(message, AIMessage):
        return AIMessage(text, id=message.id, tool_calls=message.tool_calls)
    note = "\n[An attachment was left out.]" if media_count(message) else ""
    return message.model_copy(update={"content": text + note})


def clip_text(text: str, limit: int) -> str:
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    head, tail = (
        part.decode(errors="ignore") for part in (data[: limit // 2], data[-limit // 2 :])
    )
    return f"{head}\n[{len(text) - len(head) - len(tail)} characters were left out here.]\n{tail}"


def _without_oldest(history: list[AnyMessage], room: int) -> list[AnyMessage]:
    sizes = [size_of(message) for message in history]
    before = [0, *accumulate(sizes)]
    # The cut moves a quarter of the room at a time, so that most requests begin as the last one
    # did, and the provider's cache still holds them.
    stride = room // 4
    excess = -(-(before[-1] - room) // stride) * stride
    opener = start = 0
    for index, message in enumerate(history):
        if message.type != "tool":
            start = index
            opener = index if message.type == "human" else opener
            if before[start] - (sizes[opener] if opener < start else 0) >= excess:
                break
    return [history[opener], *history[start:]] if opener < start else history[start:]


def _clip(message: AnyMessage, limit: int) -> AnyMessage:
    if size_of(message) <= limit:
        return message
    if not isinstance(message, AIMessage):
        return text_only(message, clip_text(message.text, limit))
    share = max(limit // (len(message.tool_calls) + 1), _MIN_CLIP)
    calls = [{**call, "args": _clip_arguments(call["args"], share)} for call in message.tool_calls]
    return AIMessage(clip_text(message.text, share), id=message.id, tool_calls=calls)


def _clip_arguments(arguments: dict[str, Any], limit: int) -> dict[str, Any]:
    texts = {name: v if isinstance(v, str) else dump_json(v) for name, v in arguments.items()}
    return arguments | {name: clip_text(t, limit) for name, t in texts.items() if len(t) > limit}
