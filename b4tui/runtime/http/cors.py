"""`server.cors`: Starlette's middleware for the listed origins, and no header for any other."""

from __future__ import annotations

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.core.config.deployment import Cors


class CorsHeaders(CORSMiddleware):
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
