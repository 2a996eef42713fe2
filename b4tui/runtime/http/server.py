"""A loaded app as an ASGI application.

Importing this module imports the heavy libraries and no app code, so a spare process can do that
ahead of time.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from b4tui.core.errors import B4Error, StoreError
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.cross_site import CorsHeaders, CrossSiteGuard
from b4tui.runtime.http.endpoints import MemoryEndpoints, ThreadEndpoints
from b4tui.runtime.http.fork_endpoints import ForkEndpoints
from b4tui.runtime.http.responses import error_response
from b4tui.runtime.http.tool_endpoints import ToolEndpoints
from b4tui.runtime.json_values import error_text
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.agent.checkpoints import open_checkpoints
from b4tui.runtime.runs.thread_service import ThreadService


class RuntimeServer:
    def __init__(self, loaded: LoadedApp) -> None:
        loaded.app.make_state_dirs()
        self._loaded = loaded
        self._service = ThreadService(loaded)
        errors = (RequestError, HTTPException, B4Error, Exception)
        cors = loaded.config.server.cors
        api = Starlette(
            routes=[
                *ThreadEndpoints(self._service).routes(),
                *ForkEndpoints(self._service).routes(),
                *ToolEndpoints(self._service).routes(),
                *MemoryEndpoints(loaded).routes(),
            ],
            middleware=[
                Middleware(CrossSiteGuard, cors=cors, is_closing=lambda: self._service.closing)
            ],
            exception_handlers=dict.fromkeys(errors, _on_error),
            lifespan=self._lifespan,
        )
        api.router.redirect_slashes = False
        # Outermost, so that every error carries the headers too.
        self.asgi: ASGIApp = api if cors is None else CorsHeaders(api, cors)

    @property
    def active_runs(self) -> int:
        return self._service.active_runs

    async def wait_idle(self) -> None:
        await self._service.wait_idle()

    async def shutdown(self) -> None:
        """Refuse new requests, end each run and its commands, and close its streams. Idempotent."""
        await self._service.close()

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        self._load_custom_rules()
        threads, custom = self._loaded.threads, self._loaded.config.checkpointer
        with (
            threads.database.in_use() if isinstance(threads, SqliteThreadStore) else nullcontext(),
            open_checkpoints(self._loaded.app, custom) as checkpoints,
        ):
            self._service.open(checkpoints)
            try:
                yield
            finally:
                await self.shutdown()

    def _load_custom_rules(self) -> None:
        try:
            if (store := self._loaded.config.permissions.store) is not None:
                store.load()
        except Exception as error:
            raise StoreError(f"permissions.store did not load: {error_text(error)}") from error


async def _on_error(_: Request, error: Exception) -> Response:
    return error_response(error)
