"""The runtime inside another ASGI app, which may never send it a lifespan."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from b4tui.runtime.deployed.loading import load_deployed
from b4tui.runtime.http.responses import error_response
from b4tui.runtime.http.server import RuntimeServer


class MountedRuntime:
    """Opens its stores on first use, in a task that lasts until a lifespan or the loop ends."""

    def __init__(self, root: Path, *, no_auth: bool) -> None:
        self._loaded = load_deployed(root)
        self._public = no_auth or self._loaded.hooks.auth is not None
        self._serving: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[RuntimeServer]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self.lifespan).lifespan(scope, receive, send)
            return
        if port := (scope.get("server") or (None, None))[1]:
            self._close_to_commands(port)
        try:
            runtime = await self._runtime()
        except Exception as error:  # The next request tries again.
            await error_response(error)(scope, receive, send)
            raise
        await runtime.asgi(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        runtime = await self._runtime()
        serving = self._serving
        assert serving is not None
        try:
            yield
            await runtime.drain()
        finally:
            serving.cancel()
            await asyncio.wait([serving])

    async def _runtime(self) -> RuntimeServer:
        if self._serving is None or self._serving.done():
            self._opened = asyncio.get_running_loop().create_future()
            self._serving = asyncio.create_task(self._serve(self._opened))
        return await asyncio.shield(self._opened)

    async def _serve(self, opened: asyncio.Future[RuntimeServer]) -> None:
        try:
            runtime = RuntimeServer(self._loaded, public=self._public)
            async with runtime.running():
                self._close_to_commands(*await asyncio.to_thread(_listening_ports))
                opened.set_result(runtime)
                await asyncio.Event().wait()
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)

    def _close_to_commands(self, *ports: int) -> None:
        commands = self._loaded.commands
        commands.closed_ports = tuple(sorted({*commands.closed_ports, *ports}))


def _listening_ports() -> list[int]:
    """This process's ports, since the web app may be served on some that have had no request."""
    with suppress(psutil.Error):
        sockets = psutil.Process().net_connections("tcp")
        return [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]
    return []
