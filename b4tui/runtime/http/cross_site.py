"""Keeping web pages away from a server that has no authentication and can run commands."""

from __future__ import annotations

import re
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.core.config.deployment import Cors
from b4tui.runtime.errors import RequestError, shutting_down
from b4tui.runtime.http.responses import error_response

_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


class CrossSiteGuard:
    def __init__(self, app: ASGIApp, cors: Cors | None, is_closing: Callable[[], bool]) -> None:
        self._cors = cors
        self._app = app
        self._is_closing = is_closing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (error_response(refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> RequestError | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A page can point its own domain at 127.0.0.1, but cannot change the Host that it sends.
        if not _LOOPBACK_HOST.fullmatch(host):
            return RequestError(403, "Use the host 127.0.0.1 or localhost", "host_not_allowed")
        cross_site = (
            headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
            or headers.get("origin", f"http://{host}") != f"http://{host}"
        )
        listed = self._cors is not None and self._cors.lists(headers.get("origin"))
        if cross_site and not listed and scope["method"] not in ("GET", "HEAD", "OPTIONS"):
            return RequestError(403, "List this origin in server.cors", "cross_site_request")
        return shutting_down() if self._is_closing() else None


class CorsHeaders(CORSMiddleware):
    """Starlette's headers for the origins in `server.cors`, and no header for any other."""

    def __init__(self, app: ASGIApp, policy: Cors) -> None:
        super().__init__(
            app,
            allow_origins=["*"] if policy.origins == "*" else policy.origins,
            allow_methods=[method.upper() for method in policy.methods],
            allow_headers=["*"] if policy.headers is None else policy.headers,
            allow_credentials=policy.credentials,
            expose_headers=policy.expose_headers,
            max_age=policy.max_age_seconds,
        )
        self._policy = policy

    def is_allowed_origin(self, origin: str) -> bool:
        return self._policy.lists(origin)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        listed = scope["type"] == "http" and self._policy.lists(Headers(scope=scope).get("origin"))
        await (super().__call__ if listed else self.app)(scope, receive, send)
