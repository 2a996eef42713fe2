"""Keeping web pages away from a server that has no authentication and can run commands."""

from __future__ import annotations

import re
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.core.config.deployment import Cors
from b4tui.runtime.errors import RequestError, shutting_down
from b4tui.runtime.http.responses import error_response

_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


class Guard:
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
