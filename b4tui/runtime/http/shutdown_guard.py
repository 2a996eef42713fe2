"""Which requests a runtime still takes as it stops, and which of them it must wait for."""

from __future__ import annotations

import asyncio
from typing import Literal

from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.runtime.errors import shutting_down
from b4tui.runtime.http.responses import error_response


class ShutdownGuard:
    def __init__(self) -> None:
        self.state: Literal["open", "draining", "closed"] = "open"
        self.open_posts = 0
        """A POST covers a run from before it starts until its last event is sent."""
        self.posts_done = asyncio.Event()
        self.posts_done.set()

    def middleware(self, app: ASGIApp) -> ASGIApp:
        async def admit(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "http" and not self._takes(scope["method"], scope["path"]):
                await error_response(shutting_down())(scope, receive, send)
            elif scope.get("method") == "POST":
                await self._counted(app, scope, receive, send)
            else:
                await app(scope, receive, send)

        return admit

    def _takes(self, method: str, path: str) -> bool:
        """While runs drain, they can still be read, rejoined and cancelled."""
        if self.state != "draining":
            return self.state == "open"
        return path.endswith("/cancel") if method == "POST" else not path.endswith("/readyz")

    async def _counted(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        self.open_posts += 1
        self.posts_done.clear()
        try:
            await app(scope, receive, send)
        finally:
            self.open_posts -= 1
            if not self.open_posts:
                self.posts_done.set()
