"""The events of a run in progress: sent to its viewers, and summed up for one that joins late."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from b4tui.core.text.json_text import JsonObject, dump_json

MAX_VIEWERS = 16
MAX_VIEWER_LAG_BYTES = 1024 * 1024
MAX_DIGEST_BYTES = 2 * 1024 * 1024
# In a burst, frames that arrive within this time share one write.
BATCH_S = 0.004

_TEXT_EVENTS = ("chunk", "reasoning")
_SUBAGENT_TEXT_EVENTS = ("subagent.token", "subagent.reasoning")
_FLAT_EVENTS = ("tool_call", "tool_result")


def frame(event: str, data: Any) -> bytes:
    return f"event: {event}\ndata: {dump_json(data)}\n\n".encode()


class _Viewer:
    def __init__(self, first: bytes, *, may_lag: bool) -> None:
        self.may_lag = may_lag
        self.first = first
        self.unsent = bytearray()
        self.changed = asyncio.Event()


class LiveEvents:
    def __init__(self) -> None:
        self._viewers: set[_Viewer] = set()
        self._digest: list[tuple[str, list[Any]]] | None = []
        self._digest_bytes = 0

    def emit(self, event: str, data: Any) -> None:
        encoded = frame(event, data)
        self._remember(event, data, len(encoded))
        for viewer in list(self._viewers):
            if len(viewer.unsent) > MAX_VIEWER_LAG_BYTES and not viewer.may_lag:
                viewer.unsent += frame("detached", {"reason": "overflow"})
                self._viewers.remove(viewer)
            else:
                viewer.unsent += encoded
            viewer.changed.set()

    def close(self, done: JsonObject) -> None:
        self._digest = None
        self.emit("done", done)
        self._viewers.clear()

    def watch(self) -> AsyncIterator[bytes]:
        """The stream of the client that started the run, which is never dropped."""
        return self._add(_Viewer(b"", may_lag=True))

    def join(self, state: JsonObject) -> AsyncIterator[bytes] | bytes:
        """A `state` frame with the turn so far, then the live events."""
        if sum(not viewer.may_lag for viewer in self._viewers) >= MAX_VIEWERS:
            return frame("detached", {"reason": "capacity"})
        if self._digest is None:
            turn: JsonObject = {"turn": None, "turn_truncated": True}
        else:
            turn = {"turn": [_digest_entry(event, pieces) for event, pieces in self._digest]}
        return self._add(_Viewer(frame("state", state | turn), may_lag=False))

    def _add(self, viewer: _Viewer) -> AsyncIterator[bytes]:
        self._viewers.add(viewer)
        return self._stream(viewer)

    async def _stream(self, viewer: _Viewer) -> AsyncIterator[bytes]:
        try:
            yield viewer.first
            while viewer.unsent or viewer in self._viewers:
                await viewer.changed.wait()
                viewer.changed.clear()
                batch, viewer.unsent = viewer.unsent, bytearray()
                yield bytes(batch)
                if viewer in self._viewers:
                    await asyncio.sleep(BATCH_S)
        finally:
            self._viewers.discard(viewer)

    def _remember(self, event: str, data: Any, size: int) -> None:
        if self._digest is None:
            return
        last_event, pieces = self._digest[-1] if self._digest else ("", [])
        if event == last_event and event in _TEXT_EVENTS:
            pieces.append(data)
            size = len(data)
        elif (
            event == last_event
            and event in _SUBAGENT_TEXT_EVENTS
            and data["messageId"] == pieces[0]["messageId"]
        ):
            pieces.append(data)
            size = len(data["data"])
        else:
            self._digest.append((event, [data]))
        self._digest_bytes += size
        if self._digest_bytes > MAX_DIGEST_BYTES:
            self._digest = None


def _digest_entry(event: str, pieces: list[Any]) -> JsonObject:
    if event in _FLAT_EVENTS:
        return {"type": event, **pieces[0]}
    if event in _SUBAGENT_TEXT_EVENTS:
        return {"type": event, "data": pieces[0] | {"data": "".join(p["data"] for p in pieces)}}
    return {"type": event, "data": "".join(pieces) if event in _TEXT_EVENTS else pieces[0]}
