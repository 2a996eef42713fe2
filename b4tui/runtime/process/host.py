"""Serving one version of an app, from the supervisor's request until it asks for the next.

Importing this module imports the heavy libraries and no app code, so a process can do that
ahead of time and wait as a spare.
"""

from __future__ import annotations

import asyncio
import gc
import importlib
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp, Receive, Scope, Send

from b4tui.core.errors import B4Error
from b4tui.runtime.http.owner_only import OwnerOnly, PeerRemembering
from b4tui.runtime.http.server import RuntimeServer
from b4tui.runtime.process.supervisor_channel import Control
from b4tui.sdk.backends.boundary.probe import engine_fault

# How long a slow client gets to take the end of its response.
LAST_BYTES_S = 0.5


class Host(uvicorn.Server):
    """uvicorn without its polling and fixed pauses, which would be most of a reload's time."""

    def __init__(
        self, runtime: RuntimeServer, control: Control, port: int, *, allow_other_users: bool
    ) -> None:
        asgi = self._handle if allow_other_users else OwnerOnly(self._handle)
        super().__init__(_configure(asgi, port))
        self._runtime = runtime
        self._control = control
        self._stopping = asyncio.Event()
        self._draining: asyncio.Task[None] | None = None
        self._open_posts = 0
        self._posts_done = asyncio.Event()
        self._posts_done.set()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        yield
        # A late SIGTERM must not keep the app's files from being flushed at exit.
        loop.remove_signal_handler(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    async def main_loop(self) -> None:
        asyncio.get_running_loop().add_reader(self._control, self._on_request)
        self._control.send("ready")
        await self._stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in self.servers:
            listener.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await self._runtime.shutdown()
        deadline = time.monotonic() + LAST_BYTES_S
        while self.server_state.connections and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.002)
        await self.lifespan.shutdown()

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            await self._handle_post(scope, receive, send)
            return
        try:
            await self._runtime.asgi(scope, receive, send)
        except B4Error as error:
            if not self.started:  # Such as a broken store, which no restart would mend.
                self._control.fail(error)
            raise

    async def _handle_post(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count POSTs, which cover a run from before it starts until its last event is sent."""
        self._open_posts += 1
        self._posts_done.clear()
        try:
            await self._runtime.asgi(scope, receive, send)
        finally:
            self._open_posts -= 1
            if not self._open_posts:
                self._posts_done.set()

    def _on_request(self) -> None:
        """The only request is to drain. If the supervisor has gone instead, stop at once."""
        asyncio.get_running_loop().remove_reader(self._control)
        try:
            self._control.receive()
        except (SystemExit, OSError):
            self._stopping.set()
        else:
            self._draining = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        if self._runtime.active_runs:
            self._control.send("busy")
        while self._runtime.active_runs or self._open_posts:
            await self._runtime.wait_idle()
            await self._posts_done.wait()
        self._stopping.set()
        with suppress(OSError):
            self._control.send("stopping")


def _configure(asgi: ASGIApp, port: int) -> uvicorn.Config:
    return uvicorn.Config(
        asgi,
        host="127.0.0.1",
        port=port,
        interface="asgi3",
        http=PeerRemembering,
        lifespan="on",
        ws="none",
        workers=1,
        log_config=None,
        access_log=False,
        proxy_headers=False,
    )


def main() -> None:
    control = Control()
    _configure(Starlette(), 0).load()  # Imports uvicorn's protocols.
    engine_fault(False)  # The boundary's probe is cached, so a reload does not wait for it.
    gc.freeze()  # Collections, the one at exit above all, now skip the libraries' objects.
    control.send("warm")
    request = control.receive()
    importlib.invalidate_caches()  # A package may have been installed during the wait.
    loaded = control.load(request)
    loaded.commands.runtime_port = request["port"]
    try:
        runtime = RuntimeServer(loaded)
    except B4Error as error:
        control.fail(error)
    allow_other_users = request.get("allow_other_users", False)
    Host(runtime, control, request["port"], allow_other_users=allow_other_users).run()
