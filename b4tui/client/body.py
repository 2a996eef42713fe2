"""Reading a response's bytes within a limit."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable

import httpx

from b4tui.client.errors import ProtocolError

MAX_MESSAGE_BYTES = 128 * 2**20
"""The limit for one event, or for one whole answer that is not a stream."""

Pace = Callable[[AsyncIterator[bytes]], AsyncIterator[bytes]]
"""Hands on an event stream's bytes, and decides when the next are read."""


class LimitedBody(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, pace: Pace) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        if response.headers.get("content-encoding", "identity") != "identity":
            raise ProtocolError("The server compressed its answer, though it was asked not to.")
        content_type = response.headers.get("content-type", "")
        self._has_events = response.is_success and "text/event-stream" in content_type
        self._stream = response.stream
        self._pace = pace

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._pace(self._chunks()) if self._has_events else self._chunks()

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _chunks(self) -> AsyncIterator[bytes]:
        held = 0
        async for chunk in self._stream:
            held = 0 if self._has_events and ends_an_event(chunk) else held + len(chunk)
            if held > MAX_MESSAGE_BYTES:
                raise ProtocolError(
                    f"The server sent more than {MAX_MESSAGE_BYTES >> 20} MiB in one piece, so it "
                    "was cut off. Start a new thread, and let large outputs be offloaded."
                )
            yield chunk


def ends_an_event(chunk: bytes) -> bool:
    return b"\n\n" in chunk or b"\n\r\n" in chunk
