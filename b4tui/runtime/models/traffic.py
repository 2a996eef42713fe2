"""What went over HTTP in one model call.

The providers' clients hide three things: where a request went, what came back when that was no
stream, and whether a stream ended with `[DONE]` or just stopped. Event hooks note them here.
"""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_KEPT_BYTES = 8192
_STREAM_TYPES = ("text/event-stream", "application/x-ndjson")
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)
# llama.cpp has sent errors in a field of this name, which a reader of server-sent events skips.
_ERROR_FIELD = re.compile(rb"^error: ?(.+)", re.MULTILINE)


@dataclass
class ModelTraffic:
    """The call's last request and its answer. It stays blank if the client is not watched."""

    provider: str = ""
    url: str = ""
    status: int | None = None
    content_type: str = ""
    head: bytes = b""
    tail: bytes = b""
    response: Any = None

    @property
    def is_no_stream(self) -> bool:
        return self.status is not None and not self.content_type.startswith(_STREAM_TYPES)

    @property
    def skipped_error(self) -> bytes:
        return found[1] if (found := _ERROR_FIELD.search(self.tail)) else b""

    @property
    def said_done(self) -> bool:
        return bool(_DONE.search(self.tail)) and not self.skipped_error


_current: ContextVar[ModelTraffic] = ContextVar("model_traffic")


@contextmanager
def watched_traffic() -> Iterator[ModelTraffic]:
    token = _current.set(traffic := ModelTraffic())
    try:
        yield traffic
    finally:
        _current.reset(token)
        if traffic.response is not None and traffic.response.is_closed:
            # A wrapped method refers back to its response, and so would keep it, and its request
            # with the whole thread, until the next garbage collection.
            for method in ("aiter_bytes", "aclose"):
                vars(traffic.response).pop(method, None)


def traffic_hooks(provider: str) -> dict[str, list[Callable[..., Any]]]:
    """The `event_hooks` of an asynchronous client, from either httpx or httpx2."""

    async def on_request(request: Any) -> None:
        if traffic := _current.get(None):
            vars(traffic).update(vars(ModelTraffic(provider, str(request.url))))

    return {"request": [on_request], "response": [_on_response]}


def watch_client(client: Any) -> None:
    """Add the hooks to a client of the app's. They do nothing in the app's own requests."""
    if _on_response not in client.event_hooks["response"]:
        for event, hooks in traffic_hooks("").items():
            client.event_hooks[event] += hooks


async def _on_response(response: Any) -> None:
    traffic = _current.get(None)
    if traffic is None:
        return
    traffic.response, traffic.status = response, response.status_code
    traffic.content_type = response.headers.get("content-type", "").lower()
    read = response.aiter_bytes

    async def read_and_keep(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        async for data in read(*args, **kwargs):
            traffic.head += data[: _KEPT_BYTES - len(traffic.head)]
            traffic.tail = (traffic.tail + data)[-_KEPT_BYTES:]
            yield data

    # Every way to read a body goes through this method, after decompression.
    response.aiter_bytes = read_and_keep
