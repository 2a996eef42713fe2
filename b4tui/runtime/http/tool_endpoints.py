"""Listing an agent's tools, and calling one with no model. B4 has neither."""

from __future__ import annotations

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.hand_call import HandCall
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.bodies import read_object
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import event_stream, json_response
from b4tui.runtime.runners.agent.turn import AgentRunner
from b4tui.runtime.runs.thread_service import ThreadService
from b4tui.runtime.tools.workspace import Workspace

_USAGE = "Give route and name as strings, with optional objects args and params"


class ToolEndpoints:
    def __init__(self, service: ThreadService) -> None:
        self._service = service

    def routes(self) -> list[Route]:
        return guarded(
            ("GET", "/tools", self.offered),
            ("POST", "/threads/{id}/tools/call", self.call),
        )

    async def offered(self, request: Request, access: RequestAccess) -> Response:
        if not (route := request.query_params.get("route")):
            raise RequestError(400, "Give a route, such as ?route=/chat%23agent")
        access.any_caller()
        self._service.runner(route)
        await access.middleware(route)
        return json_response({"tools": await self._tools(route)})

    async def call(self, request: Request, access: RequestAccess) -> Response:
        body: JsonObject = {"args": {}, "params": {}, **await read_object(request)}
        match body:
            case {
                "route": str(route),
                "name": str(name),
                "args": dict(args),
                "params": dict(params),
                **rest,
            } if not rest:
                call = HandCall(name, args, params)
            case _:
                raise RequestError(400, _USAGE)
        given = {**params, "messages": [{"role": "user", "content": call.message}]}
        await access.admit_run("run.tool", request.path_params["id"], route, given, body)
        if not any(t["name"] == name and t["callable"] for t in await self._tools(route)):
            message = f"{route} has no tool {name} that runs without a model"
            raise RequestError(400, message, "tool_not_callable")
        run = await self._service.start(request.path_params["id"], route, given, {"call": call})
        return event_stream(run.events.watch())

    async def _tools(self, route: str) -> list[JsonObject]:
        runner, loaded = self._service.runner(route), self._service.loaded
        if not isinstance(runner, AgentRunner):
            message = f"{route} is no agent, so its own code decides which tools it has"
            raise RequestError(400, message, "not_an_agent")
        return await asyncio.to_thread(lambda: runner.route.offered(Workspace(loaded)))
