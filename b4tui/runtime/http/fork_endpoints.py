"""`/threads/:id/fork`, which B4 does not have."""

from __future__ import annotations

from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.debugging.switch import require_debugger
from b4tui.runtime.errors import RequestError
from b4tui.runtime.forks.fork_service import ForkService
from b4tui.runtime.http.bodies import read_object
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import json_response
from b4tui.runtime.runs.thread_service import ThreadService

_USAGE = (
    "Give turn, a whole number from 0, with an optional model; "
    "or checkpoint_id, with an optional object of values"
)


class ForkEndpoints:
    def __init__(self, service: ThreadService) -> None:
        self._service = service
        self._forks = ForkService(service)

    def routes(self) -> list[Route]:
        return guarded(
            ("GET", "/threads/{id}/fork", self.describe),
            ("POST", "/threads/{id}/fork", self.fork),
        )

    async def describe(self, request: Request, access: RequestAccess) -> Response:
        thread_id = request.path_params["id"]
        await access.thread("read", "thread.fork", thread_id)
        await access.middleware_of_thread(thread_id)
        match request.query_params.multi_items():
            case [("turn", turn)] if turn.isdecimal() and len(turn) < 10:
                return json_response(await self._forks.describe_turn(thread_id, int(turn)))
            case [("checkpoint_id", checkpoint_id)]:
                return json_response(await self._forks.describe_step(thread_id, checkpoint_id))
        raise RequestError(400, _USAGE)

    async def fork(self, request: Request, access: RequestAccess) -> Response:
        thread_id = request.path_params["id"]
        body = await read_object(request)
        await access.thread("read", "thread.fork", thread_id)
        await access.middleware_of_thread(thread_id)
        if body.get("model") is not None or body.get("values"):
            require_debugger("Forking with another model or with edited state")
        forks = ForkService(self._service, await access.may_create("thread.fork"))
        fork = await _fork(forks, thread_id, body)
        try:
            await access.confirm_reads()
        except RequestError:  # It may hold the history of the id's next owner.
            await self._service.delete(fork.thread_id)
            raise
        await access.created("thread.fork", fork)
        return json_response(asdict(fork))


async def _fork(forks: ForkService, thread_id: str, body: JsonObject) -> Thread:
    match {key: given for key, given in body.items() if given is not None}:
        case {"turn": int(turn), **rest} if type(turn) is int and turn >= 0:
            if isinstance(model := rest.pop("model", None), str | None) and not rest:
                return await forks.at_turn(thread_id, turn, model)
        case {"checkpoint_id": str(step), **rest}:
            if isinstance(values := rest.pop("values", {}), dict) and not rest:
                return await forks.at_step(thread_id, step, values)
    raise RequestError(400, _USAGE)
