"""A loaded app as an ASGI application."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from b4tui.core.errors import B4Error, StoreError
from b4tui.core.text.error_text import error_text
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.debugging.switch import debugger_off, refusal_of
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.agui_endpoints import AguiEndpoints
from b4tui.runtime.http.caller_endpoint import caller_routes
from b4tui.runtime.http.cross_site import CorsHeaders, CrossSiteGuard
from b4tui.runtime.http.endpoints import MemoryEndpoints, ThreadEndpoints
from b4tui.runtime.http.fork_endpoints import ForkEndpoints
from b4tui.runtime.http.guarded_routes import authenticated_first, guarded, require_guarded
from b4tui.runtime.http.responses import DRAIN_S, error_response
from b4tui.runtime.http.sandbox_endpoints import SandboxEndpoints
from b4tui.runtime.http.shutdown_guard import ShutdownGuard
from b4tui.runtime.http.tool_endpoints import ToolEndpoints
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.agent.checkpoints import open_checkpoints
from b4tui.runtime.runs.thread_service import ThreadService


class RuntimeServer:
    def __init__(self, loaded: LoadedApp, *, public: bool = False) -> None:
        """Only a `public` server answers other machines."""
        loaded.app.make_state_dirs()
        self._loaded = loaded
        self._service = ThreadService(loaded)
        self._shutdown_guard = ShutdownGuard()
        self._debugs = loaded.config.debugger or not loaded.app.deployed
        errors = (RequestError, HTTPException, B4Error, Exception)
        cors = loaded.config.server.cors
        sandboxes = SandboxEndpoints(self._service)
        api = Starlette(
            routes=require_guarded(
                [
                    *ThreadEndpoints(self._service).routes(),
                    *ForkEndpoints(self._service).routes(),
                    *self._for_debugger(
                        "Using tools by hand", ToolEndpoints(self._service).routes()
                    ),
                    *self._for_debugger("Reading a caller's claims", caller_routes(self._service)),
                    *AguiEndpoints(self._service).routes(),
                    *sandboxes.routes(),
                    *self._for_debugger("Looking into a sandbox", sandboxes.debug_routes()),
                    *MemoryEndpoints(loaded).routes(),
                ]
            ),
            middleware=[
                Middleware(CrossSiteGuard, cors, public=public, deployed=loaded.app.deployed),
                Middleware(self._shutdown_guard.middleware),
            ],
            exception_handlers=dict.fromkeys(errors, _on_error),
            lifespan=lambda _: self.running(),
        )
        api.state.service = self._service
        api.router.redirect_slashes = False
        # Outermost, so that every error carries the headers too.
        self.asgi: ASGIApp = api if cors is None else CorsHeaders(api, cors)

    @property
    def active_runs(self) -> int:
        return self._service.active_runs

    async def wait_idle(self) -> None:
        """Wait until no run is in flight, about to start, or still sending its events."""
        while self.active_runs or self._shutdown_guard.open_posts:
            await self._service.wait_idle()
            await self._shutdown_guard.posts_done.wait()

    async def drain(self) -> None:
        """Take no more runs, and give those in flight time to finish."""
        self._shutdown_guard.state = "draining"
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                await self.wait_idle()

    async def shutdown(self) -> None:
        """Refuse new requests, end each run and its commands, and close its streams. Idempotent."""
        self._shutdown_guard.state = "closed"
        await self._service.close()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Open the stores, so that requests can be served within the block."""
        self._load_custom_rules()
        threads, custom = self._loaded.threads, self._loaded.config.checkpointer
        with (
            nullcontext() if self._debugs else debugger_off(),
            threads.database.in_use() if isinstance(threads, SqliteThreadStore) else nullcontext(),
            open_checkpoints(self._loaded.app, custom) as checkpoints,
        ):
            self._service.open(checkpoints)
            async with self._service.workspaces.running():
                try:
                    yield
                finally:
                    await self.shutdown()
                    await self._loaded.hooks.dispose()

    def _for_debugger(self, feature: str, routes: list[Route]) -> list[Route]:
        """The routes, or with the debugger off, ones that refuse by name."""
        if self._debugs:
            return routes

        async def refuse(*_: object) -> Response:
            raise refusal_of(feature)

        return guarded(*((min(route.methods or ()), route.path, refuse) for route in routes))

    def _load_custom_rules(self) -> None:
        try:
            if (store := self._loaded.config.permissions.store) is not None:
                store.load()
        except Exception as error:
            raise StoreError(f"permissions.store did not load: {error_text(error)}") from error


async def _on_error(request: Request, error: Exception) -> Response:
    return error_response(await authenticated_first(request, error))
