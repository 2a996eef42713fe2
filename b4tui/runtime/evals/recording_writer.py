"""Writing what `--record` has recorded, many cases at a time.

To change one case, its whole file is read and written. A write for each case would therefore take
time in the square of their number.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from b4tui.core.app.folder import App
from b4tui.core.evals.cases import Case
from b4tui.runtime.evals.eval_loader import LoadedCase, save_recordings

REST_PER_WRITE = 10
"""After a write, the next waits this many times as long, unless no more cases will come."""


class RecordingWriter:
    def __init__(self, app: App) -> None:
        self._app = app
        self._waiting: list[tuple[LoadedCase, Case]] = []
        self._next_write: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()
        self._rested_at = 0.0
        self._has_all = asyncio.Event()

    async def write(self, loaded: LoadedCase, new: Case) -> None:
        """Return once the recording is on disk."""
        self._waiting.append((loaded, new))
        self._next_write = self._next_write or asyncio.create_task(self._write_waiting())
        await self._next_write

    def stop_resting(self) -> None:
        self._has_all.set()

    async def _write_waiting(self) -> None:
        async with self._writing:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._rested_at - time.monotonic()):
                    await self._has_all.wait()
            batch, self._waiting, self._next_write = self._waiting, [], None
            began = time.monotonic()
            await asyncio.to_thread(save_recordings, self._app, batch)
            self._rested_at = time.monotonic() + REST_PER_WRITE * (time.monotonic() - began)
