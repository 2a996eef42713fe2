"""The claims and the middleware's context that a thread's run would have, for saving it as an eval.

They are never stored, so the hooks are asked anew. B4 has no such endpoint.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import MASK, Secrets, environment_secrets, secret_values
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import json_response
from b4tui.runtime.runners.plain import TranscribingRunner
from b4tui.runtime.runs.thread_service import ThreadService


def caller_routes(service: ThreadService) -> list[Route]:
    return guarded(("GET", "/threads/{id}/caller", partial(_caller, service)))


async def _caller(service: ThreadService, request: Request, access: RequestAccess) -> Response:
    thread_id, missing = request.path_params["id"], RequestError(404, "Thread not found")
    await access.thread("read", "thread.state", thread_id, missing=missing)
    if (thread := await service.find_thread(thread_id)) is None:
        raise missing
    if route := thread.route:
        await access.middleware(route, await _params_of(service, thread_id, route))
    secrets, who = environment_secrets(), access.principal
    secrets.add(secret_values(request.headers) | {v: k for k, v in request.cookies.items()})
    return json_response(
        {
            "principal": who and {"id": who.id, **_without_secrets(who.claims, secrets)},
            "middleware": _without_secrets(access.caller.middleware, secrets),
        }
    )


async def _params_of(service: ThreadService, thread_id: str, route: str) -> JsonObject:
    runner = service.runner(route)
    read = runner.read if isinstance(runner, TranscribingRunner) else service.engine.state
    return service.params_in(route, (await read(thread_id)).params)


def _without_secrets(values: Mapping[str, Any], secrets: Secrets) -> JsonObject:
    """The values, with a mask for each that may hold a secret or is not JSON."""
    return {str(k): v if _may_show(str(k), v, secrets) else MASK for k, v in values.items()}


def _may_show(name: str, value: Any, secrets: Secrets) -> bool:
    if value is None or isinstance(value, bool):
        return True
    try:
        text = value if isinstance(value, str) else json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return False
    return secrets.mask(text) == text and not secret_values({name: text})
