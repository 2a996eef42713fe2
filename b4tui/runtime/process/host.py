"""Serving one version of an app, from the supervisor's request until it asks for the next."""

from __future__ import annotations

import asyncio
import socket
from contextlib import suppress
from typing import NoReturn

from starlette.types import Receive, Scope, Send

from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.debugging.debugger import Debugger
from b4tui.runtime.debugging.printed import copy_streams
from b4tui.runtime.http.owner_only import OwnerOnly
from b4tui.runtime.http.server import RuntimeServer
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from b4tui.runtime.process.supervisor_channel import SupervisorChannel
from b4tui.runtime.process.uvicorn_server import MAX_THREADS, QuickServer, listen
from b4tui.runtime.thread_pool import SparingPool


class Host:
    """A loaded app's server, which stops once its runs have ended if the supervisor asks."""

    def __init__(
        self, runtime: RuntimeServer, channel: SupervisorChannel, request: JsonObject
    ) -> None:
        asgi = self._handle if request.get("allow_other_users") else OwnerOnly(self._handle)
        self.server = QuickServer(asgi, request["port"], self._on_ready, runtime.shutdown)
        self._runtime = runtime
        self._channel = channel
        self._draining: asyncio.Task[None] | None = None
        """Kept here, since the loop holds a task only weakly."""

    def _on_ready(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(SparingPool(MAX_THREADS))
        loop.add_reader(self._channel, self._on_request)
        self._channel.send("ready")

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._runtime.asgi(scope, receive, send)
        except B4Error as error:
            if not self.server.started:  # Such as a broken store, which no restart would mend.
                self._channel.fail(error)
            raise

    def _on_request(self) -> None:
        """Begin to drain, which is the only request. If the supervisor has gone, stop at once."""
        asyncio.get_running_loop().remove_reader(self._channel)
        try:
            self._channel.receive()
        except (SystemExit, OSError):
            self.server.stopping.set()
        else:
            self._draining = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        if self._runtime.active_runs:
            self._channel.send("busy")
        await self._runtime.wait_idle()
        self.server.stopping.set()
        with suppress(OSError):
            self._channel.send("stopping")


class _HostChannel(SupervisorChannel):
    """A channel that closes the port before it reports a failure, so that no request waits."""

    listener: socket.socket

    def fail(self, error: B4Error) -> NoReturn:
        self.listener.close()
        super().fail(error)


def main() -> None:
    channel = _HostChannel()
    request = channel.receive()
    channel.listener = listen(request["port"])  # Requests wait here while the app loads.
    with channel.loading(request) as (app, env_file):
        copy_streams()
        debugger = Debugger(app.root)
        loaded = load_app(app, env_file, keep_broken=True)
        description = describe(loaded)
    channel.report(description)
    debug_port = request.get("debug_port")
    loaded.commands.closed_ports = tuple(filter(None, (request["port"], debug_port)))
    try:
        if debug_port:
            debugger.listen(debug_port)
        runtime = RuntimeServer(loaded)
    except B4Error as error:
        channel.fail(error)
    Host(runtime, channel, request).server.run([channel.listener])
