"""A run from start to `done`. It belongs to no request, so a dropped connection leaves it going."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any

from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.lost_runs import HEARTBEAT_S, runner_mark
from b4tui.core.threads.thread_store import Thread
from b4tui.protocol.events import Done
from b4tui.runtime.runners.agent.state import StoredThread
from b4tui.runtime.runners.route_runner import Turn
from b4tui.runtime.runners.stored_transcript import TranscribedThread
from b4tui.runtime.runs.live_events import LiveEvents
from b4tui.sdk.stores import ThreadsStore

SHUTTING_DOWN = "Runtime server shutting down"
# How long app code gets to let go after a cancel.
STOP_GRACE_S = 2

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Run:
    thread: Thread
    route_key: str
    closes_requests: bool
    before: StoredThread
    given: Any
    """The input, or the answers of a resume."""
    is_resume: bool = False

    def __post_init__(self) -> None:
        self.events = LiveEvents()
        self.started_at = now_iso()
        self.output: Any = None
        self.error: str | None = None
        self.cancelled = False
        self.finished = asyncio.Event()
        self.end_recorded = False
        """Until this is set, the store may have the thread as `busy`."""
        self._parked = False
        self._concluded = False
        self._stop = asyncio.Event()
        self._stop_error: str | None = None

    def start(
        self,
        turn: Turn,
        threads: ThreadsStore,
        release: Callable[[], Awaitable[None]],
        recording: AbstractAsyncContextManager[None],
    ) -> None:
        self._task = asyncio.create_task(self._see_through(turn, threads, release, recording))

    def stop(self, error: str | None = None) -> None:
        """End the run as cancelled, or as failed with `error`."""
        if not self._stop.is_set():
            self._stop_error = error
            self._stop.set()

    def join(self) -> AsyncIterator[bytes] | bytes:
        """The stream for a viewer that comes late: a `state` frame, then the live events."""
        before = self.before
        state = {
            "live": True,
            "status": "busy",
            "anchor": before.checkpoint_id,
            "run_started_at": self.started_at,
            "values": before.values(),
            "input": self.given,
            "resume": self.is_resume,
            "interrupts": [],
            **(before.past() if isinstance(before, TranscribedThread) else {}),
        }
        return self.events.join(state)

    def record_end(self, threads: ThreadsStore) -> None:
        """Write how the run ended to the store. It blocks, and can be tried again."""
        thread_id = self.thread.thread_id
        if self._parked:
            threads.update_metadata(thread_id, {"parked_route": self.route_key})
        if not self._concluded:
            threads.update_metadata(thread_id, {"cut_short": True})
        still_parked = self.thread.parked and not self.closes_requests
        interrupted = self._parked or still_parked or self.cancelled or not self._concluded
        threads.update_status(thread_id, "interrupted" if interrupted else "idle")
        self.end_recorded = True

    async def _see_through(
        self,
        turn: Turn,
        threads: ThreadsStore,
        release: Callable[[], Awaitable[None]],
        recording: AbstractAsyncContextManager[None],
    ) -> None:
        heartbeat = asyncio.create_task(self._beat(threads))
        try:
            await asyncio.to_thread(self._record_start, threads)
            try:
                async with recording:
                    await self._work(turn)
                if self.cancelled or self.error:
                    await turn.abandon(self.events.emit, self.error)
                self.output, self._parked = await turn.conclude(self.events.emit)
                self._concluded = True
            finally:
                await asyncio.to_thread(self.record_end, threads)
        except Exception as error:
            self._fail(error)
        finally:
            heartbeat.cancel()
            # The slot is free before `done`, so that a client may resume as soon as it reads that.
            await release()
            output = None if self.error or self.cancelled else self.output
            self.events.close(Done(output, self.error or "", self.cancelled))
            self.finished.set()

    async def _beat(self, threads: ThreadsStore) -> None:
        """Show other processes that the run is alive. See `core.threads.lost_runs`."""
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            with suppress(Exception):  # The run reports a store that stays away.
                await asyncio.to_thread(
                    threads.update_metadata, self.thread.thread_id, runner_mark()
                )

    async def _work(self, turn: Turn) -> None:
        work = asyncio.create_task(turn.run(self.events.emit))
        stopped = asyncio.create_task(self._stop.wait())
        await asyncio.wait((work, stopped), return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if work.cancel():
            await asyncio.wait((work,), timeout=STOP_GRACE_S)
        if not work.done() or work.cancelled():
            self.error = self._stop_error
            self.cancelled = self.error is None
        elif error := work.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self.error = self.error or error_text(error)
        trace = None if isinstance(error, B4Error) else error
        logger.error("A run of %s failed: %s", self.route_key, error_text(error), exc_info=trace)

    def _record_start(self, threads: ThreadsStore) -> None:
        patch: JsonObject = {"route": self.route_key, **runner_mark()}
        if self.thread.cut_short:
            patch["cut_short"] = None
        if self.closes_requests and self.thread.parked:
            patch["parked_route"] = None
        threads.update_metadata(self.thread.thread_id, patch)
        threads.update_status(self.thread.thread_id, "busy")
