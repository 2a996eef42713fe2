"""Serving only the user who started the runtime, and root.

Whoever reaches the port can start a run and answer its prompts, and so run commands as that user.
"""

from __future__ import annotations

import asyncio
import os
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.peers import peer_uid
from b4tui.runtime.http.responses import error_response

_STATE_KEY = "b4tui.peer"
_ADVICE = (
    "The server serves only the user who started it. "
    "To serve every user of the machine, start it with --allow-other-users"
)


@dataclass
class _Peer:
    uid: int | None = None


def connection_state() -> dict[str, Any]:
    """A new connection's state, where its user is kept. An address would not do: it is reused."""
    return {_STATE_KEY: _Peer()}


class OwnerOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (uid := await _uid_of(scope)) not in (os.geteuid(), 0):
            app = error_response(_refusal(uid))
        await app(scope, receive, send)


async def _uid_of(scope: Scope) -> int | None:
    peer: _Peer = scope.get("state", {}).get(_STATE_KEY) or _Peer()
    if peer.uid is None and scope.get("client") and scope.get("server"):
        peer.uid = await asyncio.to_thread(peer_uid, scope["client"], scope["server"])
    return peer.uid


def _refusal(uid: int | None) -> RequestError:
    whose = "could not be traced to a user" if uid is None else f"is from the user with id {uid}"
    return RequestError(403, f"This connection {whose}. {_ADVICE}", "user_not_allowed")
