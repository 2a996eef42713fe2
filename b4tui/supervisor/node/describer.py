"""Keeping a Node app's description current, beside a runtime that cannot give one."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from b4tui.core.app.description import AppDescription
from b4tui.core.errors import AppError
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.process.waiting import finish
from b4tui.supervisor.reporting.reporter import Reporter
from b4tui.supervisor.restart_loop import LaunchOptions


class Describer:
    def __init__(
        self, settings: LaunchOptions, reporter: Reporter, on_done: Callable[[], None]
    ) -> None:
        self.current: AppDescription | None = None
        """None while the app is being read, and if its config cannot be evaluated."""
        self.fault: AppError | None = None
        self._settings = settings
        self._reporter = reporter
        self._on_done = on_done
        self._began_ns = -1
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def refresh(self, changed_at_ns: int) -> None:
        """Read the app in the background, unless that was begun after the change."""
        if self._began_ns < changed_at_ns:
            self._began_ns = time.time_ns()
            self.current = self.fault = None
            self._task = asyncio.create_task(self._describe(self._task))
            self._task.add_done_callback(lambda _: self._on_done())

    async def wait(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])

    async def stop(self) -> None:
        await _cancel(self._task)

    async def _describe(self, outdated: asyncio.Task[None] | None) -> None:
        await _cancel(outdated)
        app, env_file, secrets = self._settings.app, self._settings.env_file, self._reporter.secrets
        try:
            description = await describe_app(app, env_file, secrets=secrets, partial=True)
        except AppError as error:
            self.fault = error
            self._reporter.note(f"Cannot read the config: {error}")
        else:
            self.current = description
            self.fault = description.fault.error() if description.fault else None
            self._reporter.set_description(description)


async def _cancel(task: asyncio.Task[None] | None) -> None:
    if task is not None:
        task.cancel()
        await finish(asyncio.wait([task]))
