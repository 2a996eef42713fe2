"""The endpoints, each a thin translation between HTTP and the service."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http import bodies
from b4tui.runtime.http.responses import event_stream, json_response
from b4tui.runtime.json_values import error_text
from b4tui.runtime.runs.live_events import frame
from b4tui.runtime.runs.run import SHUTTING_DOWN, Run
from b4tui.runtime.runs.thread_service import Service

RETRY_MS = 2000


class Endpoints:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[Route]:
        table = (
            ("GET", "/healthz", self.health),
            ("GET", "/readyz", self.readiness),
            ("POST", "/threads", self.create_thread),
            ("GET", "/threads/{id}", self.get_thread),
            ("DELETE", "/threads/{id}", self.delete_thread),
            ("POST", "/threads/{id}/runs/stream", self.stream_run),
            ("POST", "/threads/{id}/runs/wait", self.wait_for_run),
            ("GET", "/threads/{id}/runs/stream", self.reattach),
            ("POST", "/threads/{id}/resume", self.resume),
            ("POST", "/threads/{id}/cancel", self.cancel),
            ("GET", "/threads/{id}/state", self.state),
            ("GET", "/threads/{id}/pending_interrupts", self.pending_interrupts),
        )
        return [Route(path, handler, methods=[method]) for method, path, handler in table]

    async def health(self, request: Request) -> Response:
        return json_response({"status": "ready"})

    async def readiness(self, request: Request) -> Response:
        service = self._service
        checks = {
            "checkpointer": await _check(service.engine.history("")),
            "permissionsStore": await _check(asyncio.to_thread(service.loaded.rules.current)),
            "threadsStore": await _check(service.find_thread("")),
        }
        if all(check["status"] == "ok" for check in checks.values()):
            return json_response({"status": "ready", "checks": checks})
        return json_response({"status": "not_ready", "checks": checks}, 503)

    async def create_thread(self, request: Request) -> Response:
        metadata = await bodies.thread_metadata(request)
        thread = await asyncio.to_thread(self._service.threads.create_thread, None, metadata)
        return json_response(asdict(thread))

    async def get_thread(self, request: Request) -> Response:
        if thread := await self._service.reported_thread(_thread_id(request)):
            return json_response(asdict(thread))
        raise RequestError(404, "Thread not found")

    async def delete_thread(self, request: Request) -> Response:
        await self._service.delete(_thread_id(request))
        return Response(status_code=204)

    async def stream_run(self, request: Request) -> Response:
        run = await self._service.start(_thread_id(request), *await bodies.run_request(request))
        return event_stream(run.events.watch())

    async def wait_for_run(self, request: Request) -> Response:
        run = await self._service.start(_thread_id(request), *await bodies.run_request(request))
        await run.finished.wait()
        if run.error == SHUTTING_DOWN:
            raise RequestError(503, "Request canceled during server shutdown")
        if run.error:
            raise RequestError(500, run.error)
        if run.cancelled:
            raise RequestError(409, "The run was cancelled", "run_cancelled")
        return json_response(run.output)

    async def resume(self, request: Request) -> Response:
        run = await self._service.resume(_thread_id(request), *await bodies.resume_request(request))
        return event_stream(run.events.watch())

    async def cancel(self, request: Request) -> Response:
        await self._service.cancel(_thread_id(request))
        return json_response({"status": "interrupted", "thread_id": _thread_id(request)})

    async def reattach(self, request: Request) -> Response:
        service, thread_id = self._service, _thread_id(request)
        async with service.lock(thread_id):
            if run := service.runs.get(thread_id):
                return event_stream(run.events.join(_live_state(run)))
            thread = await service.routed_thread(thread_id)
            history = await service.engine.history(thread_id)
        state = {
            "live": False,
            "status": thread.status,
            **dict.fromkeys(("anchor", "run_started_at", "input", "turn")),
            "values": history.values(),
            "resume": False,
            "interrupts": history.interrupts(),
        }
        retry = f"retry: {RETRY_MS}\n\n".encode()
        return event_stream(frame("state", state) + retry + frame("done", {"output": None}))

    async def state(self, request: Request) -> Response:
        history = await self._service.engine.history(_thread_id(request))
        if history.checkpoint_id is None:
            raise RequestError(404, "No checkpoint found for thread")
        return json_response(history.to_json())

    async def pending_interrupts(self, request: Request) -> Response:
        service, thread_id = self._service, _thread_id(request)
        async with service.lock(thread_id):
            if thread_id in service.runs:  # No prompt can be answered until the run has ended.
                return json_response({"interrupts": []})
            await service.routed_thread(thread_id)
            history = await service.engine.history(thread_id)
        return json_response({"interrupts": history.interrupts()})


def _thread_id(request: Request) -> str:
    return str(request.path_params["id"])


def _live_state(run: Run) -> JsonObject:
    return {
        "live": True,
        "status": "busy",
        "anchor": run.before.checkpoint_id,
        "run_started_at": run.started_at,
        "values": run.before.values(),
        "input": run.given,
        "resume": run.is_resume,
        "interrupts": [],
    }


async def _check(probe: Awaitable[object]) -> JsonObject:
    try:
        await probe
    except Exception as error:
        return {"status": "error", "error": error_text(error)}
    return {"status": "ok"}
