"""Who has each thread. A request claims a thread before it runs or deletes it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from b4tui.runtime.runs.run import Run

Frames = AsyncIterator[bytes] | bytes


class Claim:
    """The sole right to change a thread, from a request's checks to the end of its run."""

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self.run: Run | None = None
        self.fenced: Callable[[], AbstractContextManager[object]] = nullcontext
        """Within this, and in tasks started there, the stores write only while the claim holds."""
        self.decided = asyncio.Event()
        """Set once the request has started its run, or has given the claim up."""
        self._loss: str | None = None

    def begin(self, run: Run) -> None:
        self.run = run
        self.decided.set()
        if self._loss:
            run.stop(self._loss)

    def lose(self, error: str) -> None:
        """End the run with `error`, even if it has yet to begin."""
        self._loss = error
        if self.run:
            self.run.stop(error)


class RunRegistry(Protocol):
    async def claim(self, thread_id: str) -> Claim | None:
        """Take the thread, or return None if another claim has it."""

    async def release(self, claim: Claim) -> None:
        """Give the thread up. This never fails."""

    async def is_claimed(self, thread_id: str) -> bool: ...

    async def cancel(self, thread_id: str) -> bool:
        """Stop the thread's run. False if it has none."""

    async def subscribe(self, thread_id: str) -> Frames | None:
        """The thread's run so far and then its live events, or None if it has no run."""

    async def require_ready(self) -> None:
        """Raise the reason why this process can claim no thread, if there is one."""

    async def close(self) -> None: ...

    @property
    def sees_every_run(self) -> bool:
        """Whether a `busy` thread with no claim has lost its run, whichever process had it."""


class LocalRunRegistry:
    """The claims of one process."""

    sees_every_run = False

    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}

    async def claim(self, thread_id: str) -> Claim | None:
        if thread_id in self.claims:
            return None
        return self.claims.setdefault(thread_id, Claim(thread_id))

    async def release(self, claim: Claim) -> None:
        del self.claims[claim.thread_id]
        claim.run = None
        claim.decided.set()

    async def is_claimed(self, thread_id: str) -> bool:
        return thread_id in self.claims

    async def cancel(self, thread_id: str) -> bool:
        if run := await self._run_of(thread_id):
            run.stop()
        return run is not None

    async def subscribe(self, thread_id: str) -> Frames | None:
        run = await self._run_of(thread_id)
        return run.join() if run else None

    async def require_ready(self) -> None:
        """One process can always claim a thread."""

    async def close(self) -> None:
        """Local claims hold no resource."""

    async def _run_of(self, thread_id: str) -> Run | None:
        if (claim := self.claims.get(thread_id)) is None:
            return None
        await claim.decided.wait()
        return claim.run
