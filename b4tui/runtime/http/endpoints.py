"""The endpoints, each a thin translation between HTTP and the service."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.clock import now_iso
from b4tui.core.memory import review
from b4tui.core.memory.changes import Draft, commit
from b4tui.core.memory.custom_stores.plain_store import transactional
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.store import NotFoundError
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.encoder import frame
from b4tui.runtime.approvals.resume_entries import MALFORMED_RESUME
from b4tui.runtime.auth.graph_user import refuse_claimed_user
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.debugging.switch import require_debugger
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http import bodies
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import event_stream, json_response
from b4tui.runtime.http.sandbox_endpoints import create_staged_thread
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.agent.state import StoredThread
from b4tui.runtime.runners.stored_transcript import TranscribedThread
from b4tui.runtime.runs.run import SHUTTING_DOWN, Run
from b4tui.runtime.runs.thread_service import ThreadService

RETRY_MS = 2000

T = TypeVar("T")


class ThreadEndpoints:
    def __init__(self, service: ThreadService) -> None:
        self._service = service

    def routes(self) -> list[Route]:
        probes = [Route("/healthz", self.health), Route("/readyz", self.readiness)]
        return probes + guarded(
            ("POST", "/threads", self.create_thread),
            ("GET", "/threads/{id}", self.get_thread),
            ("DELETE", "/threads/{id}", self.delete_thread),
            ("POST", "/readable_threads", self.readable_threads),
            ("POST", "/threads/{id}/runs/stream", self.stream_run),
            ("POST", "/threads/{id}/runs/wait", self.wait_for_run),
            ("GET", "/threads/{id}/runs/stream", self.reattach),
            ("POST", "/threads/{id}/resume", self.resume),
            ("POST", "/threads/{id}/cancel", self.cancel),
            ("GET", "/threads/{id}/state", self.state),
            ("GET", "/threads/{id}/pending_interrupts", self.pending_interrupts),
        )

    async def health(self, request: Request) -> Response:
        return json_response({"status": "ready"})

    async def readiness(self, request: Request) -> Response:
        service = self._service
        checks = {
            "checkpointer": await _check(service.engine.state("")),
            "permissionsStore": await _check(asyncio.to_thread(service.loaded.rules.current)),
            "threadsStore": await _check(service.find_thread("")),
        }
        if (replica := await _check(service.registry.require_ready()))["status"] != "ok":
            checks["replica"] = replica
        if all(check["status"] == "ok" for check in checks.values()):
            return json_response({"status": "ready", "checks": checks})
        return json_response({"status": "not_ready", "checks": checks}, 503)

    async def create_thread(self, request: Request, access: RequestAccess) -> Response:
        body = await bodies.read_object(request)
        metadata = bodies.thread_metadata(body)
        if "workspace" in body:
            thread = await create_staged_thread(self._service, access, metadata, body["workspace"])
        else:
            thread = await access.create_thread(metadata)
        return json_response(asdict(thread))

    async def get_thread(self, request: Request, access: RequestAccess) -> Response:
        missing = RequestError(404, "Thread not found")
        await access.thread("read", "thread.get", _thread_id(request), missing=missing)
        if thread := await self._service.reported_thread(_thread_id(request)):
            return json_response(asdict(thread))
        raise missing

    async def readable_threads(self, request: Request, access: RequestAccess) -> Response:
        """Which of many threads `get_thread` would give. It spares the console a request each."""
        require_debugger("Asking about many threads at once")
        asked = bodies.thread_ids(await bodies.read_object(request))
        return json_response({"thread_ids": await access.readable(asked)})

    async def delete_thread(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("delete", "thread.delete", _thread_id(request))
        await self._service.delete(_thread_id(request))
        return Response(status_code=204)

    async def stream_run(self, request: Request, access: RequestAccess) -> Response:
        run = await self._start(request, access, "run.stream")
        return event_stream(run.events.watch())

    async def wait_for_run(self, request: Request, access: RequestAccess) -> Response:
        run = await self._start(request, access, "run.wait")
        await run.finished.wait()
        if run.error == SHUTTING_DOWN:
            raise RequestError(503, "Request canceled during server shutdown")
        if run.error:
            raise RequestError(500, run.error)
        if run.cancelled:
            raise RequestError(409, "The run was cancelled", "run_cancelled")
        return json_response(run.output)

    async def resume(self, request: Request, access: RequestAccess) -> Response:
        thread_id, body = _thread_id(request), await bodies.read_object(request, MALFORMED_RESUME)
        route, entries = bodies.resume_request(body)
        await access.admit_resume("run.resume", thread_id, route, body)
        run = await self._service.resume(thread_id, route, entries)
        return event_stream(run.events.watch())

    async def cancel(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("update", "thread.cancel", _thread_id(request))
        await self._service.cancel(_thread_id(request))
        return json_response({"status": "interrupted", "thread_id": _thread_id(request)})

    async def reattach(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("read", "thread.attach", _thread_id(request))
        await access.middleware_of_thread(_thread_id(request))
        found = await self._service.rejoin(_thread_id(request))
        if not isinstance(found, tuple):
            return event_stream(found)
        thread, stored = found
        state = {
            "live": False,
            "status": thread.status,
            **dict.fromkeys(("anchor", "run_started_at", "input", "turn")),
            "values": stored.values(),
            "resume": False,
            "interrupts": stored.interrupts(),
            **_past(stored),
        }
        retry = f"retry: {RETRY_MS}\n\n".encode()
        return event_stream(frame("state", state) + retry + frame("done", {"output": None}))

    async def state(self, request: Request, access: RequestAccess) -> Response:
        missing = RequestError(404, "No checkpoint found for thread")
        await access.thread("read", "thread.state", _thread_id(request), missing=missing)
        stored = await self._service.state(_thread_id(request))
        if stored.checkpoint_id is None:
            raise missing
        return json_response(stored.to_json())

    async def pending_interrupts(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("read", "thread.pending_interrupts", _thread_id(request))
        await access.middleware_of_thread(_thread_id(request))
        return json_response({"interrupts": await self._service.pending(_thread_id(request))})

    async def _start(self, request: Request, access: RequestAccess, operation: str) -> Run:
        thread_id, body = _thread_id(request), await bodies.read_object(request)
        route, given, settings = bodies.run_request(body)
        refuse_claimed_user(settings)
        await access.admit_run(operation, thread_id, route, given, body)
        return await self._service.start(thread_id, route, given, settings)


def _thread_id(request: Request) -> str:
    return str(request.path_params["id"])


def _past(stored: StoredThread) -> JsonObject:
    return stored.past() if isinstance(stored, TranscribedThread) else {}


async def _check(probe: Awaitable[object]) -> JsonObject:
    try:
        await probe
    except Exception as error:
        return {"status": "error", "error": error_text(error)}
    return {"status": "ok"}


class MemoryEndpoints:
    def __init__(self, loaded: LoadedApp) -> None:
        self._store, self._broken = loaded.memory.store, loaded.broken
        self._keys = Definitions([each.route for each in loaded.routes]).keys

    def routes(self) -> list[Route]:
        return guarded(
            ("GET", "/memory/candidates", self.waiting),
            ("POST", "/memory/candidates/{id}/approve", self.approve),
            ("POST", "/memory/candidates/{id}/reject", self.reject),
        )

    async def waiting(self, request: Request, access: RequestAccess) -> Response:
        await access.review_memory()
        records = await asyncio.to_thread(self._store.list_candidates)
        return json_response({"candidates": [record.to_json() for record in records]})

    async def approve(self, request: Request, access: RequestAccess) -> Response:
        await access.review_memory()
        await asyncio.to_thread(self._broken.refuse_memory_review)
        ids = [request.path_params["id"]]
        [approval] = await self._commit(lambda d: review.approve(d, ids, self._keys, now_iso()))
        return json_response(approval.to_json())

    async def reject(self, request: Request, access: RequestAccess) -> Response:
        """Unlike B4, this refuses a record that has been approved meanwhile."""
        await access.review_memory()
        await self._commit(lambda d: review.reject(d, [request.path_params["id"]], now_iso()))
        return json_response({"ok": True})

    async def _commit(self, action: Callable[[Draft], T]) -> T:
        try:
            return await asyncio.to_thread(commit, transactional(self._store), action)
        except NotFoundError as error:
            raise RequestError(404, str(error)) from error
        except review.NotCandidateError as error:
            raise RequestError(409, str(error)) from error
