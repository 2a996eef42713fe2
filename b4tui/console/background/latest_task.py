"""Work in the background of which only the latest matters."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error


class LatestTask:
    def __init__(self, services: Services) -> None:
        self.problem = ""
        self._services = services
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, work: Callable[[], Awaitable[None]]) -> None:
        self.cancel()
        self._task = self._services.spawn(self._run(work))

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
            self.problem = ""
        except B4Error as error:
            self.problem = self._services.describe(error)
        self._services.changed.emit()
