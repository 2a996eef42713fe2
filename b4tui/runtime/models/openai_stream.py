"""OpenAI's client with less work for each token and each old message.

The client checks every message against its types, and makes a pydantic model of every chunk,
which LangChain turns back into a dict and then into two models of its own. Only this file uses the
private API of the client's streams.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from types import MethodType
from typing import Any

from b4tui.core.text.json_text import JsonObject

TEXT_PIECES = "b4_text_pieces"
"""In a chunk that stands for several that came together: the text of each."""

_TEXT_CHOICE, _TEXT_DELTA = {"index", "delta"}, {"role", "content"}


class QuickCompletions:
    """Replaces a client's `chat.completions`, and sends the same bytes."""

    def __init__(self, completions: Any) -> None:
        self._completions = completions

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_completions"), name)

    async def create(self, **payload: Any) -> Any:
        create = self._completions.create
        if not payload.get("stream") or is_instrumented(create):
            return await create(**payload)
        return _JoinedStream(await create(**unchecked(payload, "messages", "tools")))


def unchecked(payload: JsonObject, *keys: str) -> JsonObject:
    """The payload with these lists in `extra_body`, which the client sends as it is.

    Each takes the place of an empty list, so the keys keep their order.
    """
    lists = {key: payload[key] for key in keys if isinstance(payload.get(key), list)}
    extra = lists | dict(payload.get("extra_body") or {})
    return payload | {key: [] for key in lists} | {"extra_body": extra}


def is_instrumented(create: Any) -> bool:
    """Whether a tracing library has wrapped the method. It needs the usual arguments and chunks."""
    if type(create) is not MethodType:
        return True
    return not getattr(create, "__globals__", {}).get("__name__", "").startswith("openai.")


class _JoinedStream:
    """A stream's chunks as dicts. Text that has arrived together is one chunk, and none waits."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._unread = 0
        """How many of the chunks that have arrived are still to be read."""
        stream._cast_to = object
        read = stream.response.aiter_bytes

        async def read_and_count(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            async for data in read(*args, **kwargs):
                self._unread = data.count(b"}\n\ndata: {") + data.endswith(b"}\n\n")
                yield data

        stream.response.aiter_bytes = read_and_count

    async def __aenter__(self) -> AsyncIterator[Any]:
        await self._stream.__aenter__()
        return self._chunks()

    async def __aexit__(self, *failure: Any) -> None:
        await self._stream.__aexit__(*failure)

    async def _chunks(self) -> AsyncIterator[Any]:
        pieces: list[str] = []
        try:
            async for chunk in self._stream:
                self._unread -= 1
                if text := _only_text(chunk):
                    pieces.append(text)
                if pieces and (not text or self._unread <= 0):
                    yield _text_chunk(pieces)
                    pieces = []
                if not text:
                    yield chunk
        except Exception:
            if pieces:
                yield _text_chunk(pieces)
            raise
        if pieces:
            yield _text_chunk(pieces)


def _only_text(chunk: Any) -> str:
    """The chunk's text, if it says nothing else."""
    try:
        [choice] = chunk["choices"]
        delta = choice["delta"]
        text = delta["content"]
    except (LookupError, TypeError, ValueError):
        return ""
    if type(text) is not str or chunk.get("usage") or chunk.get("x_groq"):
        return ""
    has_more = any(map(choice.get, choice.keys() - _TEXT_CHOICE)) or any(
        map(delta.get, delta.keys() - _TEXT_DELTA)
    )
    return "" if has_more else text


def _text_chunk(pieces: list[str]) -> JsonObject:
    return {"choices": [{"delta": {"content": "".join(pieces), TEXT_PIECES: pieces}}]}
