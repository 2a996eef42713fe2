"""The parts that every use case shares."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from b4tui.console.background.file_poller import REST_S, FilePoller, database_files
from b4tui.console.background.signals import Signal
from b4tui.console.session.connection import Connection
from b4tui.console.session.target import Target
from b4tui.core.app.description import StoreName
from b4tui.core.errors import B4Error
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text import safe
from b4tui.core.text.safe import SECRETS

CUSTOM_POLL_S = 1.5

P = ParamSpec("P")
T = TypeVar("T")


class Services:
    def __init__(self, target: Target, *, watch: bool = True) -> None:
        self.target = target
        self.stores = target.stores(SECRETS) if target.app else None
        self.connection = Connection(target, self.stores, watch=watch)
        self.journal = target.journal(SECRETS)

        self.file_poller = FilePoller()
        self.changed: Signal[[]] = Signal()
        """Something that a screen may show is different now."""
        self.streamed: Signal[[]] = Signal()
        """A transcript's text has grown, and nothing else is different."""
        self.failed: Signal[[BaseException]] = Signal()
        """Work in the background raised."""
        self.connection.changed.connect(self.changed.emit)

        self._tasks: set[asyncio.Task[Any]] = set()
        # One thread, so that the journal is written in the order asked.
        self._disk = ThreadPoolExecutor(1, "disk")

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(self._report)
        return task

    async def on_disk(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._disk.submit(work, *args, **kwargs))

    def record(self, write: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        """Write without waiting. It is carried out even if the console closes first."""
        loop = asyncio.get_running_loop()
        done = self._disk.submit(write, *args, **kwargs)
        done.add_done_callback(lambda _: loop.call_soon_threadsafe(self._report, done))

    def forget(self, thread_id: str) -> None:
        """Drop what is kept beside the runtime's own stores for a thread that was deleted."""
        self.record(self.journal.forget, thread_id)
        if app := self.target.app:
            self.record(CallFiles(app, thread_id).delete)

    def watch_threads(self, changed: asyncio.Event) -> None:
        """Set the event when any process writes a thread or its title."""
        if app := self.target.app:
            files = app.state_dir / "threads.sqlite", app.console_dir / "journal.sqlite"
            self.file_poller.watch(database_files(*files), changed)
        self.connection.changed.connect(changed.set)

    def rest_s(self, store: StoreName) -> float:
        """How long to wait before reading a store again. A custom one has no file to poll."""
        description = self.connection.description
        return CUSTOM_POLL_S if description and store in description.stores else REST_S

    def describe(self, error: B4Error) -> str:
        return safe.prose(str(error))

    async def close(self) -> None:
        """Stop the runtime if it is ours, and finish writing."""
        self.file_poller.stop()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.to_thread(self._disk.shutdown)
        if self.stores is not None:
            await asyncio.to_thread(self.stores.close)

    def _report(self, work: asyncio.Task[Any] | Future[Any]) -> None:
        if not work.cancelled() and (error := work.exception()):
            self.failed.emit(error)
