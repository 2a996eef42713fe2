"""The bridge for callers that have no event loop. It is imported only when one must start."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypeVar

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.text.secrets import Secrets
from b4tui.supervisor.bridge_process import Bridge

T = TypeVar("T")


class BridgeClient:
    """A bridge on a loop and a thread of its own. Its process ends with ours, closed or not."""

    def __init__(self, app: App, env_file: Path | None, secrets: Secrets) -> None:
        self._bridge = Bridge(app, env_file, secrets)
        self._turn = asyncio.Lock()
        self._closing = asyncio.Event()
        self._admission = threading.Lock()
        self._closed = False
        self._work: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, name="bridge", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return not self._closed and self._bridge.running

    def open(self) -> AppDescription:
        return self._wait_for(self._bridge.open)

    def call(self, store: str, method: str, arguments: Sequence[Any]) -> Any:
        return self._wait_for(lambda: self._bridge.call(store, method, arguments))

    def close(self, *, patient: bool = False) -> None:
        """End the process. Calls in progress fail, unless `patient`."""
        with self._admission:
            if not self._closed:
                self._closed = True
                asyncio.run_coroutine_threadsafe(self._finish(patient), self._loop)
        self._thread.join()

    def _wait_for(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with self._admission:
            if self._closed:
                raise ClosedError
            future = asyncio.run_coroutine_threadsafe(self._in_turn(work), self._loop)
        try:
            return future.result()
        except CancelledError:
            raise ClosedError from None

    async def _in_turn(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        task = asyncio.current_task()
        assert task
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        async with self._turn:
            return await work()

    async def _finish(self, patient: bool) -> None:
        for task in () if patient else self._work:
            task.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)
        await self._bridge.close()
        self._closing.set()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())


class ClosedError(StoreError):
    def __init__(self) -> None:
        super().__init__("The way to the app's stores was closed before they answered. Try again.")
