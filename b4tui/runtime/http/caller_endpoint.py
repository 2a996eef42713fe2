"""The claims and the middleware's context that a thread's run would have, for saving it as an eval.

They are never stored, so the hooks are asked anew. B4 has no such endpoint.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import MASK, Secrets, secret_values
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import json_response
from b4tui.runtime.runs.thread_service import ThreadService


def caller_routes(service: ThreadService) -> list[Route]:
    return guarded(("GET", "/threads/{id}/caller", partial(_caller, service)))


async def _caller(service: ThreadService, request: Request, access: RequestAccess) -> Response:
    thread_id, missing = request.path_params["id"], RequestError(404, "Thread not found")
    await access.thread("read", "thread.state", thread_id, missing=missing)
    if (thread := await service.find_thread(thread_id)) is None:
        raise missing
    if route := thread.route:
        stored = await service.read(thread_id, service.runner(route))
        await access.middleware(route, service.params_in(route, stored.params))
    named, who = secret_values(os.environ) | secret_values(request.headers), access.principal
    shown = partial(_without_secrets, named, Secrets([*named, *request.cookies.values()]))
    return json_response(
        {
            "principal": who and {"id": who.id, **shown(who.claims)},
            "middleware": shown(access.caller.middleware),
        }
    )


def _without_secrets(
    named: Collection[str], secrets: Secrets, values: Mapping[str, Any]
) -> JsonObject:
    """The values, with a mask for each that may hold a secret or is not JSON.

    `secrets` overlooks a short one, so a whole text is compared with the `named` secrets too.
    """

    def may_show(name: str, value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return True
        try:
            as_json = json.dumps(value, allow_nan=False, ensure_ascii=False)
        except (TypeError, ValueError, RecursionError):
            return False
        if any(json.dumps(secret, ensure_ascii=False) in as_json for secret in named):
            return False
        text = value if isinstance(value, str) else as_json
        return secrets.mask(text) == text and not secret_values({name: text})

    return {str(k): v if may_show(str(k), v) else MASK for k, v in values.items()}
