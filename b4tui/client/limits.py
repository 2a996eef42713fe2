"""A bound on what a server can make the console hold."""

from __future__ import annotations

from collections.abc import AsyncIterator

import httpx

from b4tui.client.errors import ProtocolError

MAX_MESSAGE_BYTES = 128 * 2**20
"""Of one event, or one whole answer that is not a stream."""


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, *, has_events: bool) -> None:
        self._stream = stream
        self._has_events = has_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = 0
        async for chunk in self._stream:
            ends_event = self._has_events and (b"\n\n" in chunk or b"\n\r\n" in chunk)
            held = len(chunk) if ends_event else held + len(chunk)
            if held > MAX_MESSAGE_BYTES:
                raise ProtocolError(
                    f"The server sent more than {MAX_MESSAGE_BYTES >> 20} MiB in one piece, so it "
                    "was cut off. Start a new thread, and let large outputs be offloaded."
                )
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def bound(response: httpx.Response) -> None:
    """A response hook for httpx."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    has_events = "text/event-stream" in response.headers.get("content-type", "")
    response.stream = _Bounded(response.stream, has_events=has_events and response.is_success)
