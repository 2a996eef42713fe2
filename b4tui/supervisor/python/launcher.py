"""Starting a runtime's process without waiting for its libraries to be imported."""

from __future__ import annotations

import asyncio
from collections.abc import Collection

from b4tui.core.app.folder import App
from b4tui.supervisor.process.child import Child, ChildCommand, ForkedChild, OnOutput
from b4tui.supervisor.python.child_command import next_step, python_command

_FORK_SERVER = "b4tui.supervisor.process.fork_server"
_RUNTIME = "b4tui.runtime.process.preload"


class Launcher:
    """The holder of an app's fork server. One that cannot fork serves as a spare, used once."""

    def __init__(self, app: App, on_output: OnOutput, lock: int, *, reloads: bool) -> None:
        self._app = app
        self._on_output = on_output
        self._lock = lock
        self._reloads = reloads
        self._server: Child | None = None
        self._command: ChildCommand | None = None

    async def warm_up(self, needs: Collection[str]) -> Child:
        """Start a fork server, unless there is one. It does not wait for the imports."""
        if self._server is None:
            self._command = await self._wanted_command()
            command = self._command.with_arguments(_RUNTIME, *needs)
            self._server = Child(command, self._on_output, self._lock)
        return self._server

    async def launch(self, needs: Collection[str]) -> Child:
        """A process that waits for an app to load. The one before it must have ended."""
        kept = self._server
        if kept and not (kept.running and self._command == await self._wanted_command()):
            await self.close()
        try:
            for may_renew in (True, False):
                server = await self.warm_up(needs)
                await server.send({"request": "prepare", "needs": list(needs)})
                state = await next_step(server)
                if not (state["stale"] and may_renew):
                    break
                await self.close()
            if state["forks"] and self._reloads:
                return ForkedChild(server, self._on_output)
            await server.send({"request": "become"})
            await next_step(server)
        except BaseException:
            await self.close()
            raise
        self._server = None
        return server

    async def close(self) -> None:
        server, self._server = self._server, None
        if server:
            await server.stop()

    async def _wanted_command(self) -> ChildCommand:
        return await asyncio.to_thread(python_command, self._app, _FORK_SERVER)
