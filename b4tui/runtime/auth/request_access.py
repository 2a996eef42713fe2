"""What one request may do: its authentication, the thread access policy, and middleware."""

from __future__ import annotations

import asyncio
import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from starlette.requests import Request

from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.ownership import OWNER_KEY, STAMP_KEY, owner_of
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.auth.caller import Caller
from b4tui.runtime.auth.hooks import AppHooks, auth_request
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.errors import RequestError, thread_not_found
from b4tui.runtime.runs.thread_service import ThreadService
from b4tui.sdk.auth import (
    Allowance,
    AuthRequest,
    Denial,
    FinishedReply,
    MiddlewareRequest,
    Permit,
    Principal,
    Rejection,
    ThreadAction,
    ThreadRecord,
    ThreadRequest,
)

# These choose the route that middleware is asked about, and the model that a thread runs on.
_STEERING_KEYS = ("route", "parked_route", "forked_from")


class HookRefusalError(RequestError):
    """A hook's `reject` or `deny`, with the body that it chose."""

    def __init__(self, status: int, body: Any) -> None:
        super().__init__(status, "The app refused this request", "request_rejected")
        self.body = body

    def to_json(self) -> Any:
        return super().to_json() if self.body is None else self.body


@dataclass
class RequestAccess:
    """Each check raises a `RequestError` if it refuses, and is free in an app without its hook."""

    _service: ThreadService
    _hooks: AppHooks
    _request: AuthRequest
    caller: Caller
    checked: bool = False
    """Whether the endpoint has asked for anything. One that has not is not served."""
    _threads_read: list[str] = field(default_factory=list)

    @classmethod
    async def authenticate(cls, service: ThreadService, request: Request) -> RequestAccess:
        hooks = service.loaded.hooks
        path = request.scope.get("raw_path", b"").decode("latin-1") or request.scope["path"]
        query = request.scope["query_string"].decode("latin-1")
        asked = auth_request(request, f"{path}?{query}" if query else path)
        if hooks.auth is None:
            return cls(service, hooks, asked, Caller())
        if (result := await hooks.auth.authenticate(asked)) is None:
            raise RequestError(401, "This app needs to know who is calling", "unauthorized")
        if isinstance(result, Rejection):
            raise HookRefusalError(result.status, result.body)
        return cls(service, hooks, asked, Caller(result, may_save_rules=False))

    @property
    def principal(self) -> Principal | None:
        return self.caller.principal

    def any_caller(self) -> None:
        """Declare that the endpoint shows nothing of any one user."""
        self.checked = True

    async def thread(
        self,
        action: ThreadAction,
        operation: str,
        thread_id: str,
        *,
        resuming: bool = False,
        missing: RequestError | None = None,
    ) -> None:
        """Ask the policy about a thread. `missing` is the endpoint's own 404, if it has one."""
        self.checked = True
        if self._hooks.policy:
            thread = await self._service.find_thread(thread_id)
            await self._judge(action, operation, thread_id, thread, missing, resuming=resuming)

    async def readable(self, thread_ids: Sequence[str]) -> list[str]:
        """Those of the threads that exist, and that the policy lets the caller get."""
        self.checked = True
        threads = await asyncio.to_thread(list, map(self._service.threads.get_thread, thread_ids))
        readable = []
        for thread_id, thread in zip(thread_ids, threads, strict=True):
            try:
                await self._judge("read", "thread.get", thread_id, thread)
            except RequestError as refusal:
                if refusal.status not in (403, 404):
                    raise
            else:
                readable += [thread_id] if thread else []
        return readable

    async def admit_run(
        self, operation: str, thread_id: str, route_key: str, given: Any, body: Any
    ) -> None:
        """Everything that a new run needs, in B4's order: its route, middleware, the policy."""
        runner = self._service.runner(route_key)
        [route] = (
            each.route for each in self._service.loaded.routes if each.route.key == route_key
        )
        names = route.param_names
        params = self._service.params_in(route_key, given)
        await self.middleware(route_key, params, body)
        await self.thread_for_run(operation, thread_id)
        if self._hooks.middleware and len(params) < len(names):
            # A run inherits the parameters that it leaves out, and another route may have set them.
            before = await self._service.read(thread_id, runner)
            if kept := {k: v for k, v in before.params.items() if k in names and k not in params}:
                await self.middleware(route_key, kept | params, body)

    async def admit_resume(self, operation: str, thread_id: str, route_key: str, body: Any) -> None:
        """The policy, then middleware for the route that will run, whichever the client named."""
        await self.thread("update", operation, thread_id, resuming=True)
        await self._ask_about_rules()
        if self._hooks.middleware and (thread := await self._service.find_thread(thread_id)):
            await self.middleware(thread.route or route_key, body=body)

    async def thread_for_run(
        self, operation: str, thread_id: str, *, resuming: bool = False
    ) -> None:
        """Ask the policy about a run. A new thread is made here, so that it has an owner."""
        self.checked = True
        if self._hooks.policy is None:
            return
        if (thread := await self._service.find_thread(thread_id)) is None:
            ownership = await self.may_create(operation, thread_id, resuming=resuming)
            if await self._has_history(thread_id):
                # Either another request has just made it, or its row is lost and it has no owner.
                if (thread := await self._service.find_thread(thread_id)) is None:
                    raise _denied()
            else:
                thread = await self._insert_or_find(thread_id, ownership)
        await self._judge("update", operation, thread_id, thread, resuming=resuming)
        await self._ask_about_rules()

    async def create_thread(self, metadata: JsonObject) -> Thread:
        """Make a thread with a client's metadata, as `POST /threads` does."""
        metadata = self.client_metadata(metadata)
        ownership = await self.may_create(
            "thread.create", requested_metadata=copy.deepcopy(metadata)
        )
        create = self._service.threads.create_thread
        thread = await asyncio.to_thread(create, None, metadata | ownership)
        await self.created("thread.create", thread)
        return thread

    def client_metadata(self, metadata: JsonObject) -> JsonObject:
        """The metadata without the keys that are the runtime's to write."""
        may_steer = self._hooks.policy is None and debugger_is_on()
        reserved = (OWNER_KEY, STAMP_KEY, *(() if may_steer else _STEERING_KEYS))
        return {key: value for key, value in metadata.items() if key not in reserved}

    async def may_create(
        self, operation: str, thread_id: str | None = None, **details: Any
    ) -> JsonObject:
        """Ask the policy for `create`. Returns the metadata that records the owner and stamp."""
        self.checked = True
        stamp = await self._ask("create", operation, thread_id, None, None, **details)
        ownership = {OWNER_KEY: self.principal and self.principal.id, STAMP_KEY: stamp}
        return {key: value for key, value in ownership.items() if value is not None}

    async def created(self, operation: str, thread: Thread) -> None:
        """Check a new row again as an `update`, as B4 does. If that denies, the row stays."""
        await self._judge("update", operation, thread.thread_id, thread)

    async def middleware(
        self, route_key: str, params: Mapping[str, Any] | None = None, body: Any = None
    ) -> None:
        """Run the middleware. A run that this request then starts gets its context."""
        if (hook := self._hooks.middleware) is None:
            return
        asked = MiddlewareRequest(
            **vars(self._request),
            principal=self.principal,
            assistant_id=route_key,
            route_id=route_key.rpartition("#")[0],
            params=copy.deepcopy(dict(params or {})),
            body=copy.deepcopy(body),
        )
        match result := await hook.call("handle", asked):
            case Allowance():
                self.caller.middleware = result.context
            case Rejection():
                raise HookRefusalError(result.status, result.body)
            case _:
                raise hook.wrong_return("handle", result, "allow() or reject()")

    async def middleware_of_thread(self, thread_id: str) -> None:
        """Run the middleware for each route whose output the thread would show."""
        if self._hooks.middleware and (thread := await self._service.find_thread(thread_id)):
            routes = (thread.metadata.get(key) for key in ("route", "parked_route"))
            for route in dict.fromkeys(each for each in routes if each and isinstance(each, str)):
                await self.middleware(route)

    @property
    def has_after(self) -> bool:
        return bool(self._hooks.middleware and "after" in self._hooks.middleware.functions)

    async def after(
        self, route_key: str, thread_id: str, run_id: str, messages: list[Any], final_message: str
    ) -> str:
        """The final message as the middleware's `after` leaves it. Empty means none."""
        if (hook := self._hooks.middleware) is None or not self.has_after:
            return final_message
        route_id, context = route_key.rpartition("#")[0], self.caller.middleware
        reply = FinishedReply(
            route_key, route_id, thread_id, run_id, context, messages, final_message
        )
        match result := await hook.call("after", reply):
            case None:
                return final_message
            case {"final_message": str(text), **rest} if not rest:
                return text
            case Rejection():
                raise HookRefusalError(result.status, result.body)
        raise hook.wrong_return("after", result, 'None, {"final_message": TEXT} or reject()')

    async def review_memory(self) -> None:
        self.checked = True
        if not await self._hooks.permits("can_review_memory", self.principal):
            message = "Reviewing memory needs permission from can_review_memory() in src/auth.py"
            raise RequestError(403, message, "memory_review_denied")

    async def confirm_reads(self) -> None:
        """Raise if a thread changed hands while it was being read, which takes no lock."""
        for thread_id in self._threads_read:
            await self.caller.confirm(thread_id)

    async def _ask_about_rules(self) -> None:
        self.caller.may_save_rules = await self._hooks.permits("can_save_rules", self.principal)

    async def _judge(
        self,
        action: ThreadAction,
        operation: str,
        thread_id: str,
        thread: Thread | None,
        missing: RequestError | None = None,
        **details: Any,
    ) -> None:
        if self._hooks.policy is None:
            return
        await self._ask(action, operation, thread_id, thread, missing, **details)
        self.caller.rechecks[thread_id] = partial(self._require_same, thread_id, thread)
        if action == "read":
            self._threads_read.append(thread_id)

    async def _ask(
        self,
        action: ThreadAction,
        operation: str,
        thread_id: str | None,
        thread: Thread | None,
        missing: RequestError | None,
        **details: Any,
    ) -> JsonObject | None:
        """The policy's stamp, if it permits."""
        if (policy := self._hooks.policy) is None:
            return None
        asked = ThreadRequest(
            **vars(self._request),
            principal=self.principal,
            action=action,
            operation=operation,
            thread_id=thread_id,
            thread=_record(thread) if thread else None,
            **details,
        )
        name = action if action in policy.functions else "fallback"
        result = await policy.call(name, asked)
        if isinstance(result, Permit) and _is_json(result.stamp):
            return result.stamp
        if not isinstance(result, Denial):
            policy.wrong_return(name, result, "deny(), or permit() with a stamp of plain JSON")
            result = Denial(None, None)
        status = result.status or (404 if action == "read" else 403)
        if result.body is not None:
            raise HookRefusalError(status, result.body)
        raise _denied() if status == 403 else missing or thread_not_found()

    async def _require_same(self, thread_id: str, judged: Thread | None) -> None:
        if _fingerprint(await self._service.find_thread(thread_id)) != _fingerprint(judged):
            raise thread_not_found()

    async def _has_history(self, thread_id: str) -> bool:
        checkpoints = self._service.engine.checkpoints
        stored = checkpoints.alist({"configurable": {"thread_id": thread_id}}, limit=1)
        return bool([each async for each in stored])

    async def _insert_or_find(self, thread_id: str, ownership: JsonObject) -> Thread:
        """The new row, or the one that another request made first. Stores' errors for that vary."""
        try:
            return await asyncio.to_thread(
                self._service.threads.create_thread, thread_id, ownership
            )
        except Exception:
            if existing := await self._service.find_thread(thread_id):
                return existing
            raise


def _denied() -> RequestError:
    return RequestError(403, "This caller may not use this thread", "thread_access_denied")


def _record(thread: Thread) -> ThreadRecord:
    metadata = copy.deepcopy(thread.metadata)
    metadata.pop(OWNER_KEY, None)
    stamp = metadata.pop(STAMP_KEY, None)
    return ThreadRecord(
        thread.thread_id,
        thread.created_at,
        thread.updated_at,
        thread.status,
        metadata,
        owner_of(thread),
        stamp if isinstance(stamp, dict) else None,
    )


def _fingerprint(thread: Thread | None) -> object:
    """What tells a thread from another that had the same id."""
    return thread and (thread.created_at, owner_of(thread), thread.metadata.get(STAMP_KEY))


def _is_json(value: object) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False
