"""Keeping web pages, and other machines unless it is public, from a server that runs commands."""

from __future__ import annotations

import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.core.config.deployment import Cors
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.responses import error_response

_PORT = re.compile(r":\d+$")
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_GO_PUBLIC = "To serve others, add src/auth.py, or pass --no-auth or no_auth=True"


def is_loopback_address(address: str) -> bool:
    return ip_address(address.removeprefix("::ffff:")).is_loopback


class CrossSiteGuard:
    """A public server accepts any Host, since each caller has to prove who it is."""

    def __init__(self, app: ASGIApp, cors: Cors | None, *, public: bool, deployed: bool) -> None:
        self._cors = cors
        self._app = app
        self._public = public
        self._advice = f". {_GO_PUBLIC}" if deployed else ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (error_response(refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> RequestError | None:
        headers = Headers(scope=scope)
        if not self._public and not _is_local(scope, headers.get("host", "")):
            message = f"Use the host 127.0.0.1 or localhost{self._advice}"
            return RequestError(403, message, "host_not_allowed")
        if scope["method"] in ("GET", "HEAD", "OPTIONS") or not self._is_cross_site(headers):
            return None
        if self._cors is not None and self._cors.lists(headers.get("origin")):
            return None
        return RequestError(403, "List this origin in server.cors", "cross_site_request")

    def _is_cross_site(self, headers: Headers) -> bool:
        site, host = headers.get("sec-fetch-site"), headers.get("host", "")
        if site not in (None, "none", "same-origin"):
            return True
        if site and self._public:  # Trust the browser, since a proxy may have changed the Host.
            return False
        return headers.get("origin") not in (None, f"http://{host}", f"https://{host}")


def _is_local(scope: Scope, host: str) -> bool:
    """Whether a request is from this machine, and names it.

    A page can point its own domain at 127.0.0.1, but cannot change the Host that it sends.
    """
    (server, _), (client, _) = (scope.get(end) or ("", 0) for end in ("server", "client"))
    if _PORT.sub("", host).lower() not in (*_LOOPBACK_HOSTS, server or None):
        return False
    try:
        return is_loopback_address(client)
    except ValueError:  # A Unix socket, or a test client in this process.
        return True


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
