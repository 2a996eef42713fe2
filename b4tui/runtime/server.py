"""A loaded app as an ASGI application.

Importing this module imports the heavy libraries and no app code, so a spare process can do that
ahead of time.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response

from b4tui.core.errors import B4Error
from b4tui.runtime.agent.checkpoints import open_checkpoints
from b4tui.runtime.agent.turn import Engine
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.endpoints import Endpoints
from b4tui.runtime.http.guard import Guard
from b4tui.runtime.http.responses import error_response
from b4tui.runtime.loader import LoadedApp
from b4tui.runtime.service import Service


class RuntimeServer:
    def __init__(self, loaded: LoadedApp) -> None:
        loaded.app.make_state_dirs()
        self._app = loaded.app
        self._service = Service(loaded)
        errors = (RequestError, HTTPException, B4Error, Exception)
        self.asgi = Starlette(
            routes=Endpoints(self._service).routes(),
            middleware=[Middleware(Guard, is_closing=lambda: self._service.closing)],
            exception_handlers=dict.fromkeys(errors, _on_error),
            lifespan=self._lifespan,
        )
        self.asgi.router.redirect_slashes = False

    @property
    def active_runs(self) -> int:
        return len(self._service.runs)

    async def wait_idle(self) -> None:
        await self._service.wait_idle()

    async def shutdown(self) -> None:
        """Refuse new requests, end each run and its commands, and close its streams. Idempotent."""
        await self._service.close()

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with open_checkpoints(self._app) as checkpoints:
            self._service.engine = Engine(checkpoints)
            try:
                yield
            finally:
                await self.shutdown()


async def _on_error(_: Request, error: Exception) -> Response:
    return error_response(error)
