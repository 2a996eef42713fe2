"""One method for each request of the Agent Protocol that the console makes."""

from __future__ import annotations

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import asdict
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

import httpx
from httpx_sse import EventSource, ServerSentEvent, SSEError

from b4tui.client.address import Address, segment, thread_path
from b4tui.client.body import LimitedBody, Pace
from b4tui.client.errors import (
    ConnectionLostError,
    ProtocolError,
    RefusedError,
    UnreachableError,
    UnsupportedError,
)
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.threads.thread_store import Thread
from b4tui.protocol.decoder import decode_frame, decode_pending, decode_state
from b4tui.protocol.events import Done, Event, Snapshot
from b4tui.protocol.hand_call import HandCall
from b4tui.protocol.messages import as_list, as_object, as_text, json_or_text
from b4tui.protocol.sandboxes import SandboxChanges, SandboxInfo
from b4tui.protocol.turns import task_steps

TIMEOUT = httpx.Timeout(30, connect=5)
# Three missed pings. A runtime that sends none may be silent for as long as its model is.
STREAM_SILENCE_S = 45
# A frame longer than this is decoded off the event loop.
LARGE_FRAME_CHARS = 200_000
MAX_ERROR_CHARS = 300
RAW_CHARS = 4_000

T = TypeVar("T")
Events = AsyncGenerator[Event, None]


# Reading the certificates is most of the cost of making a client.
_certificates = cache(httpx.create_ssl_context)


def _trusted(address: Address) -> ssl.SSLContext:
    """The TLS context. Plain HTTP needs no certificates, so its context loads none."""
    if httpx.URL(address.url).scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return _certificates(trust_env=not address.is_loopback)


class AgentClient:
    """A client of one runtime. Creating it may read certificates from disk."""

    def __init__(self, address: Address) -> None:
        self.on_unauthorized: Callable[[str], object] = lambda method: None
        """Told the method of each request that gets a 401."""
        self.pace: Pace = lambda chunks: chunks
        self.may_pause: Callable[[], bool] = lambda: False
        """Whether a debugger can stop the runtime, and its pings with it."""
        self._address = address
        self._sends_pings = False
        self._http = httpx.AsyncClient(
            base_url=address.url,
            headers={
                "content-type": "application/json",
                "accept-encoding": "identity",
                **address.headers,
            },
            event_hooks={"response": [self._on_response]},
            timeout=TIMEOUT,
            trust_env=not address.is_loopback,
            verify=_trusted(address),
            # A kept connection would be stale after every reload, and a POST cannot be retried.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def check_health(self) -> None:
        """Raise unless a runtime answers, and learn whether it is one that pings its streams."""
        health = await self._request("GET", "/healthz")
        if "status" not in health:
            raise self._not_a_runtime()
        if not self._sends_pings:
            with self._wire_errors():
                self._sends_pings = (await self._http.get("/readyz")).is_success

    async def create_thread(self) -> Thread:
        return self._thread(await self._request("POST", "/threads", {}))

    async def get_thread(self, thread_id: str) -> Thread:
        return self._thread(await self._request("GET", thread_path(thread_id)))

    async def readable_threads(self, thread_ids: list[str]) -> set[str]:
        """Which of these threads `get_thread` would return. B4 has no such endpoint."""
        body = await self._request("POST", "/readable_threads", {"thread_ids": thread_ids})
        return set(map(as_text, as_list(body.get("thread_ids"))))

    async def delete_thread(self, thread_id: str) -> None:
        await self._request("DELETE", thread_path(thread_id))

    async def fork_point(self, thread_id: str, point: JsonObject) -> JsonObject:
        """What a fork at this `turn` or `checkpoint_id` would start from."""
        return await self._request("GET", f"{thread_path(thread_id, 'fork')}?{urlencode(point)}")

    async def fork_thread(self, thread_id: str, body: JsonObject) -> Thread:
        return self._thread(await self._request("POST", thread_path(thread_id, "fork"), body))

    async def cancel(self, thread_id: str) -> None:
        """Ask the run to stop. It has ended only when its stream says so."""
        await self._request("POST", thread_path(thread_id, "cancel"))

    async def state(self, thread_id: str) -> Snapshot | None:
        """The thread's history, or None if it has no checkpoint."""
        state = await self.raw_state(thread_id)
        return None if state is None else await asyncio.to_thread(decode_state, state)

    async def raw_state(self, thread_id: str) -> JsonObject | None:
        try:
            return await self._request("GET", thread_path(thread_id, "state"))
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def pending_prompts(self, thread_id: str) -> list[ApprovalRequest]:
        try:
            body = await self._request("GET", thread_path(thread_id, "pending_interrupts"))
        except RefusedError as error:
            if error.code == "thread_route_unknown":
                return []
            raise
        return decode_pending(body.get("interrupts"))

    async def task_steps(self, thread_id: str) -> list[JsonObject]:
        """The thread's `task` calls, each with what its subagent did."""
        return task_steps(await self._request("GET", thread_path(thread_id, "turns")))

    async def caller(self, thread_id: str) -> JsonObject:
        """The claims and the middleware's context that a run of the thread would have now."""
        return await self._request("GET", thread_path(thread_id, "caller"))

    async def tools(self, route: str) -> list[JsonObject]:
        body = await self._request("GET", f"/tools?{urlencode({'route': route})}")
        return [as_object(tool) for tool in as_list(body.get("tools"))]

    async def sandbox(self, thread_id: str) -> SandboxInfo:
        """The thread's sandbox. Raises `UnsupportedError` if the runtime shows none."""
        body = await self._request("GET", thread_path(thread_id, "sandbox"))
        return await asyncio.to_thread(self._as, SandboxInfo, body)

    async def sandbox_changes(self, thread_id: str) -> SandboxChanges:
        body = await self._request("GET", thread_path(thread_id, "sandbox/changes"))
        return await asyncio.to_thread(self._as, SandboxChanges, body)

    async def sandbox_file(
        self, thread_id: str, path: str, *, seeded: bool = False
    ) -> bytes | None:
        """A file as it is now, or as it was seeded. None if there is no such file."""
        query = {"path": path, "version": "seeded" if seeded else "present"}
        url = thread_path(thread_id, "sandbox/file")
        try:
            return (await self._send("GET", f"{url}?{urlencode(query, errors='replace')}")).content
        except RefusedError as error:
            if error.code == "file_not_found":
                return None
            raise

    async def sandbox_shell(self, thread_id: str) -> list[str]:
        """The command, on the runtime's machine, of a shell inside. Each call defers idling."""
        body = await self._request("POST", thread_path(thread_id, "sandbox/shell"))
        return await asyncio.to_thread(self._as, list[str], body.get("argv"))

    async def inspect_workspace(self, thread_id: str, options: JsonObject) -> JsonObject:
        """B4's `inspection` of a thread's workspace, with its `files` as text by path."""
        body = await self._request("POST", thread_path(thread_id, "workspace/inspect"), options)
        return as_object(body.get("inspection"))

    async def memory_candidates(self) -> list[JsonObject]:
        body = await self._request("GET", "/memory/candidates")
        return [as_object(record) for record in as_list(body.get("candidates"))]

    async def approve_memory(self, record_id: str) -> JsonObject:
        """Approve a candidate. Returns B4's `{record, action, superseded}`."""
        return await self._request("POST", f"/memory/candidates/{segment(record_id)}/approve")

    async def reject_memory(self, record_id: str) -> None:
        await self._request("POST", f"/memory/candidates/{segment(record_id)}/reject")

    def run(
        self, thread_id: str, route: str, run_input: Any, context: JsonObject | None = None
    ) -> Events:
        if isinstance(run_input, HandCall):
            path = thread_path(thread_id, "tools/call")
            return self._stream("POST", path, {"route": route, **asdict(run_input)})
        body = {"route": route, "input": run_input}
        body |= {} if context is None else {"context": context}
        return self._stream("POST", thread_path(thread_id, "runs/stream"), body)

    def resume(
        self, thread_id: str, route: str, answers: Sequence[tuple[ApprovalRequest, FullAnswer]]
    ) -> Events:
        entries = [_resume_entry(request, answer) for request, answer in answers]
        return self._stream(
            "POST", thread_path(thread_id, "resume"), {"route": route, "resume": entries}
        )

    def reattach(self, thread_id: str) -> Events:
        """A snapshot, then the rest of the run in progress."""
        return self._stream("GET", thread_path(thread_id, "runs/stream"))

    async def _send(self, method: str, path: str, body: JsonObject | None = None) -> httpx.Response:
        with self._wire_errors():
            response = await self._http.request(method, path, content=_encode(body))
        if not response.is_success:
            raise _refusal(response)
        return response

    async def _request(self, method: str, path: str, body: JsonObject | None = None) -> JsonObject:
        response = await self._send(method, path, body)
        if not response.content:
            return {}
        try:
            return as_object(await asyncio.to_thread(response.json))
        except (ValueError, RecursionError) as error:
            raise self._not_a_runtime() from error

    async def _stream(self, method: str, path: str, body: JsonObject | None = None) -> Events:
        """Events up to and including `Done`. Any other ending raises."""
        pings = self._sends_pings and not self.may_pause()
        timeout = httpx.Timeout(30, connect=5, read=STREAM_SILENCE_S if pings else None)
        with self._wire_errors():
            async with self._http.stream(
                method,
                path,
                content=_encode(body),
                headers={"accept": "text/event-stream"},
                timeout=timeout,
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise _refusal(response)
                done = None
                # Reading on after `done` lets an older runtime free the thread's run slot.
                async with aclosing(EventSource(response).aiter_sse()) as frames:
                    async for frame in frames:
                        large = len(frame.data) > LARGE_FRAME_CHARS
                        event = await asyncio.to_thread(_decode, frame) if large else _decode(frame)
                        if isinstance(event, Done):
                            done = event
                        elif event is not None:
                            yield event
        if done is None:
            raise ConnectionLostError(f"The stream from {self._address} ended early.")
        yield done

    async def _on_response(self, response: httpx.Response) -> None:
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            self.on_unauthorized(response.request.method)
        response.stream = LimitedBody(response, self.pace)

    @contextmanager
    def _wire_errors(self) -> Iterator[None]:
        try:
            yield
        except SSEError as error:
            raise self._not_a_runtime() from error
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise UnreachableError(
                f"Cannot reach {self._address}: {str(error) or 'timed out'}. "
                "Check the address, and that the server is running."
            ) from error
        except httpx.RequestError as error:
            cause = "it fell silent" if isinstance(error, httpx.TimeoutException) else "it closed"
            raise ConnectionLostError(
                f"Lost the connection to {self._address}: {cause}."
            ) from error

    def _thread(self, body: JsonObject) -> Thread:
        if not as_text(body.get("thread_id")):
            raise self._not_a_runtime()
        times = as_text(body.get("created_at")), as_text(body.get("updated_at"))
        metadata = as_object(body.get("metadata"))
        return Thread(body["thread_id"], *times, metadata, as_text(body.get("status")))

    def _as(self, kind: type[T], value: object) -> T:
        """The value as that type. It blocks, since Pydantic is slow to import."""
        from pydantic import TypeAdapter, ValidationError

        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise self._not_a_runtime() from error

    def _not_a_runtime(self) -> ProtocolError:
        return ProtocolError(f"{self._address} does not answer like a B4 runtime. Check the URL.")


def _resume_entry(request: ApprovalRequest, answer: FullAnswer) -> JsonObject:
    """The entry for an answer. B4 refuses extra fields, so a reason goes only where accepted."""
    entry: JsonObject = {"interruptId": request.id, "status": "resolved"}
    if not request.takes_value:
        entry["payload"] = answer.choice
    elif answer.choice == "deny":
        entry["status"] = "cancelled"
    else:
        entry["payload"] = answer.value
    if answer.reason and "reason" in request.accepts:
        entry["reason"] = answer.reason
    # An edit is never left out, or the call would run as the model wrote it.
    if answer.args is not None:
        entry["args"] = answer.args
    return entry | ({"grant": request.grant} if request.grant else {})


def _encode(body: JsonObject | None) -> bytes | None:
    return None if body is None else dump_json(body).encode()


def _decode(frame: ServerSentEvent) -> Event | None:
    """The frame's event. An unknown one is a bare `Event`, for the list of raw events."""
    if not frame.data:
        return None
    try:
        event = decode_frame(frame.event, json.loads(frame.data)) or Event()
    except RecursionError:
        raise ProtocolError("The server sent an event that is nested too deeply to read.") from None
    except ValueError:
        event = Event()
    event.frame = frame.event, frame.data[:RAW_CHARS]
    return event


def _refusal(response: httpx.Response) -> RefusedError:
    """The error for a failed response. Auth and middleware may send any body, or none."""
    status = response.status_code
    given = as_object(json_or_text(response.text)).get("error")
    error = {"message": given} if isinstance(given, str) else as_object(given)
    code = as_text(as_object(error.get("details")).get("code")) or None
    message = as_text(error.get("message"))
    if status == HTTPStatus.NOT_FOUND and message == "Not found":
        return UnsupportedError(f"The server has no {response.url.path}.", status, code)
    if len(message) > MAX_ERROR_CHARS:
        # The ellipsis also tells the masking that a secret may have been cut here.
        message = f"{message[:MAX_ERROR_CHARS]}…"
    message = message or f"The server answered {status} {response.reason_phrase}"
    is_barred = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    if is_barred and code not in ("grant_invalid", "user_not_allowed", "debugger_off"):
        advice = (
            "Pass credentials with --header, or /header in the console. "
            "/as there, or B4TUI_IDENTITY, chooses a saved identity."
        )
        message = f"Not authorized: {message.rstrip('.')}. {advice}"
    return RefusedError(message, status, code)
