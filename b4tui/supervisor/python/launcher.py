"""Starting and retiring a Python app's runtime."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.supervisor.process.child import Child, ExitedError, OnOutput
from b4tui.supervisor.process.waiting import finish
from b4tui.supervisor.python.child_command import OnEnvFile, load, next_step, python_command

# A runtime that does not answer within this time is busy with something that blocks its loop.
_ANSWER_S = 0.5


class PythonLauncher:
    """Each version of the app gets a new process: `prepare`, `start`, perhaps `drain`, `stop`."""

    def __init__(self, app: App, env_file: Path | None, on_output: OnOutput, lock: int) -> None:
        self._app = app
        self._env_file = env_file
        self._on_output = on_output
        self._lock = lock
        self._spare: Child | None = None
        self.current: Child | None = None

    async def keep_spare(self) -> Child:
        """Have a process import the libraries now, so that the next start need not."""
        command = await asyncio.to_thread(python_command, self._app, "b4tui.runtime")
        if self._spare and (not self._spare.running or self._spare.command != command):
            await self._spare.stop()
            self._spare = None
        self._spare = self._spare or Child(command, self._on_output, self._lock)
        return self._spare

    async def prepare(self) -> None:
        """Do all that can be done without reading the app's files."""
        self.current, self._spare = await self.keep_spare(), None
        await next_step(self.current)

    async def start(
        self, port: int, on_env_file: OnEnvFile, *, allow_other_users: bool
    ) -> AppDescription:
        """Return once the app is served. Raises `AppError` or `ExitedError`."""
        assert self.current
        description = await load(
            self.current,
            self._app,
            self._env_file,
            on_env_file,
            port=port,
            allow_other_users=allow_other_users,
        )
        await next_step(self.current)
        return description

    async def wait(self) -> ExitedError:
        assert self.current
        return await self.current.wait()

    async def drain(self, on_busy: Callable[[], None]) -> None:
        """Return once no run is left and no new one can start. Raises `ExitedError`."""
        assert self.current
        await self.current.send({"request": "drain"})
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_S):
                if (await self.current.receive())["event"] == "stopping":
                    return
        on_busy()
        while (await self.current.receive())["event"] != "stopping":
            pass

    async def stop(self) -> None:
        if self.current:
            await self.current.stop()

    async def close(self) -> None:
        children = [child for child in (self.current, self._spare) if child]
        await finish(asyncio.gather(*(child.stop() for child in children)))
