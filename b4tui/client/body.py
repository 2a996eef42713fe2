"""How a response's bytes are read: within a limit, and at a pace that suits a screen."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator

import httpx

from b4tui.client.errors import ProtocolError

MAX_MESSAGE_BYTES = 128 * 2**20
"""Of one event, or one whole answer that is not a stream."""
# Waking for a token costs more than showing it, so a trickle is left to gather for one frame.
GATHER_S = 1 / 22
# A flood is handed on in slices, with room for the keyboard between them.
SLICE_BYTES = 4096
_ENDS_WITH_A_TOKEN = re.compile(
    rb"event: ?(chunk|reasoning|subagent\.(token|reasoning))\r?\n[^\n]*\s*\Z"
)


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = 0
        async for chunk in self._stream:
            held = _within_limit(held + len(chunk))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _EventBody(_Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = 0
        async for chunk in self._stream:
            read_at = time.monotonic()
            if b"\n\n" not in chunk and b"\n\r\n" not in chunk:
                held = _within_limit(held + len(chunk))
                yield chunk
                continue
            held = 0
            for start in range(0, len(chunk), SLICE_BYTES):
                if start:
                    await asyncio.sleep(0)
                yield chunk[start : start + SLICE_BYTES]
            if len(chunk) < SLICE_BYTES and _ENDS_WITH_A_TOKEN.search(chunk):
                await asyncio.sleep(read_at + GATHER_S - time.monotonic())


async def govern(response: httpx.Response) -> None:
    """A response hook for httpx."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    if response.headers.get("content-encoding", "identity") != "identity":
        raise ProtocolError("The server compressed its answer, though it was asked not to.")
    has_events = "text/event-stream" in response.headers.get("content-type", "")
    response.stream = (_EventBody if has_events and response.is_success else _Body)(response.stream)


def _within_limit(size: int) -> int:
    if size > MAX_MESSAGE_BYTES:
        raise ProtocolError(
            f"The server sent more than {MAX_MESSAGE_BYTES >> 20} MiB in one piece, so it was cut "
            "off. Start a new thread, and let large outputs be offloaded."
        )
    return size
