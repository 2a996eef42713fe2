"""The events of a run in progress: sent to its viewers, and summed up for one that joins late."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.encoder import encode_event, encode_past_event, frame
from b4tui.protocol.events import Done, Event, Prose

MAX_VIEWERS = 16
MAX_VIEWER_LAG_BYTES = 1024 * 1024
MAX_DIGEST_BYTES = 2 * 1024 * 1024
# In a burst, frames that arrive within this time share one write.
BATCH_S = 0.004


class _Viewer:
    def __init__(self, first: bytes, *, may_lag: bool) -> None:
        self.may_lag = may_lag
        self.first = first
        self.unsent = bytearray()
        self.changed = asyncio.Event()


class LiveEvents:
    def __init__(self) -> None:
        self._viewers: set[_Viewer] = set()
        self._followers: list[asyncio.Queue[Event]] = []
        self._digest: list[list[Event]] | None = []
        """The run's events, with the pieces of each text together. None once it is too large."""
        self._digest_bytes = 0

    def emit(self, event: Event) -> None:
        is_wanted = self._viewers or self._digest is not None  # `done` holds the whole thread.
        encoded = frame(*encode_event(event)) if is_wanted else b""
        self._remember(event, len(encoded))
        for viewer in list(self._viewers):
            if len(viewer.unsent) > MAX_VIEWER_LAG_BYTES and not viewer.may_lag:
                viewer.unsent += frame("detached", {"reason": "overflow"})
                self._viewers.remove(viewer)
            else:
                viewer.unsent += encoded
            viewer.changed.set()
        for follower in self._followers:
            follower.put_nowait(event)

    def close(self, done: Done) -> None:
        self._digest = None
        self.emit(done)
        self._viewers.clear()
        self._followers.clear()

    def watch(self) -> AsyncIterator[bytes]:
        """The stream of the client that started the run, which is never dropped."""
        return self._add(_Viewer(b"", may_lag=True))

    def follow(self) -> AsyncIterator[list[Event]]:
        """The events from now to `Done`, in batches, for a viewer with an encoder of its own."""
        self._followers.append(follower := asyncio.Queue[Event]())
        return self._batches(follower)

    def join(self, state: JsonObject) -> AsyncIterator[bytes] | bytes:
        """A `state` frame with the turn so far, then the live events."""
        if sum(not viewer.may_lag for viewer in self._viewers) >= MAX_VIEWERS:
            return frame("detached", {"reason": "capacity"})
        if self._digest is None:
            turn: JsonObject = {"turn": None, "turn_truncated": True}
        else:
            turn = {"turn": [encode_past_event(joined(pieces)) for pieces in self._digest]}
        return self._add(_Viewer(frame("state", state | turn), may_lag=False))

    def _add(self, viewer: _Viewer) -> AsyncIterator[bytes]:
        self._viewers.add(viewer)
        return self._stream(viewer)

    async def _stream(self, viewer: _Viewer) -> AsyncIterator[bytes]:
        try:
            if viewer.first:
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

    async def _batches(self, follower: asyncio.Queue[Event]) -> AsyncIterator[list[Event]]:
        try:
            while True:
                batch = [await follower.get()]
                batch += [follower.get_nowait() for _ in range(follower.qsize())]
                yield batch
                if any(isinstance(event, Done) for event in batch):
                    return
                await asyncio.sleep(BATCH_S)
        finally:
            if follower in self._followers:
                self._followers.remove(follower)

    def _remember(self, event: Event, size: int) -> None:
        if self._digest is None:
            return
        last: Any = self._digest[-1][0] if self._digest else None
        is_same_kind = type(last) is type(event)
        if is_same_kind and isinstance(event, Prose) and event.message_id == last.message_id:
            self._digest[-1].append(event)
            size = len(event.text)
        else:
            self._digest.append([event])
        self._digest_bytes += size
        if self._digest_bytes > MAX_DIGEST_BYTES:
            self._digest = None


def joined(pieces: list[Any]) -> Event:
    """The pieces of a text as one event."""
    whole: Event = pieces[0]
    if isinstance(whole, Prose):
        return replace(whole, text="".join(piece.text for piece in pieces))
    return whole
