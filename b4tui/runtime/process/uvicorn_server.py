"""The HTTP server. Only this file uses uvicorn's private API."""

from __future__ import annotations

import asyncio
import gc
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from b4tui.runtime.http.owner_only import connection_state

# How long a slow client gets to take the end of its response.
LAST_BYTES_S = 0.5
# A graph's synchronous nodes share the loop's pool with the stores. Python's own size for it, as
# low as five, would let one fan-out hold up every request.
MAX_THREADS = 1024

_HOST = "127.0.0.1"


class QuickServer(uvicorn.Server):
    """uvicorn without its polling and fixed pauses, which would be most of a reload's time."""

    def __init__(
        self,
        asgi: ASGIApp,
        port: int,
        on_ready: Callable[[], None],
        end_runs: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(_configure(asgi, port))
        self.stopping = asyncio.Event()
        self._on_ready = on_ready
        self._end_runs = end_runs

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        """Serve on, even if app code calls `exit()` or raises `KeyboardInterrupt`.

        asyncio stops its loop when a task does either. Run again, the loop hands the exception
        to whoever awaits that task, and so it fails only the run that it belongs to.
        """
        gc.set_threshold(20_000)  # A turn makes thousands of objects, and few of them form cycles.
        with asyncio.Runner(loop_factory=self.config.get_loop_factory()) as runner:
            serving = runner.get_loop().create_task(self.serve(sockets))
            while not serving.done():
                try:
                    runner.get_loop().run_until_complete(serving)
                except (SystemExit, KeyboardInterrupt):
                    if not self.started:
                        raise
            serving.result()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self.stopping.set)
        loop.add_signal_handler(signal.SIGINT, self.stopping.set)
        yield
        # A late SIGTERM must not keep the app's files from being flushed at exit.
        loop.remove_signal_handler(signal.SIGINT)
        loop.remove_signal_handler(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    async def main_loop(self) -> None:
        self._on_ready()
        await self.stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in self.servers:
            listener.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await self._end_runs()
        deadline = time.monotonic() + LAST_BYTES_S
        while self.server_state.connections and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.002)
        await self.lifespan.shutdown()


class _ProtocolWithState(H11Protocol):
    """HTTP with a state for each connection, so that its user is looked up only once."""

    def __init__(self, *, app_state: dict[str, Any], **options: Any) -> None:
        super().__init__(app_state=app_state | connection_state(), **options)


def listen(port: int) -> socket.socket:
    """A loopback socket for `QuickServer.run`, which holds connections until that is called."""
    # asyncio turns off Nagle's delays only for a socket that names its protocol.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((_HOST, port))
    listener.listen()
    return listener


def import_protocols() -> None:
    """Import now what uvicorn would import as it starts."""
    config = _configure(Starlette(), 0)
    config.load()
    config.get_loop_factory()


def _configure(asgi: ASGIApp, port: int) -> uvicorn.Config:
    return uvicorn.Config(
        asgi,
        host=_HOST,
        port=port,
        interface="asgi3",
        http=_ProtocolWithState,
        lifespan="on",
        ws="none",
        workers=1,
        log_config=None,
        access_log=False,
        proxy_headers=False,
    )
