"""`/agui/ROUTE`, whose code is loaded by its first request."""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.http import bodies
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import json_response
from b4tui.runtime.runs.thread_service import ThreadService

if TYPE_CHECKING:
    from b4tui.runtime.agui.agui_service import AguiService


class AguiEndpoints:
    def __init__(self, service: ThreadService) -> None:
        self._service = service
        self._agui: AguiService | None = None

    def routes(self) -> list[Route]:
        return guarded(
            ("POST", "/agui/{route:path}", self.run),
            ("GET", "/agui/{route:path}", self.capabilities),
        )

    async def run(self, request: Request, access: RequestAccess) -> Response:
        body = await bodies.read_object(request)
        return await (await self._loaded()).run(request.path_params["route"], body, access)

    async def capabilities(self, request: Request, access: RequestAccess) -> Response:
        route_key = request.path_params["route"]
        self._service.runner(route_key)
        access.any_caller()
        await access.middleware(route_key)
        return json_response(await (await self._loaded()).capabilities(route_key))

    async def _loaded(self) -> AguiService:
        if self._agui is None:
            # Off the loop, so that other runs go on streaming meanwhile.
            module = await asyncio.to_thread(import_module, "b4tui.runtime.agui.agui_service")
            self._agui = self._agui or module.AguiService(self._service)
        return self._agui
