"""The process of `b4tui start`.

Usage: python -m b4tui.runtime.deployed.start ROOT HOST PORT [--no-auth]
"""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from b4tui.core.errors import B4Error
from b4tui.runtime.deployed.json_log import RequestLog, log_as_json
from b4tui.runtime.deployed.loading import load_deployed
from b4tui.runtime.http.cross_site import is_loopback_address
from b4tui.runtime.http.responses import DRAIN_S
from b4tui.runtime.http.server import RuntimeServer
from b4tui.runtime.process.uvicorn_server import MAX_THREADS, QuickServer
from b4tui.runtime.thread_pool import SparingPool

# Longer than the 60 s of common load balancers, which would send on a connection as it closes.
KEEP_ALIVE_S = 75
# After the runs have ended, how long the stores and the app's threads get to let go.
EXIT_S = 10

logger = logging.getLogger("b4tui.start")


class DrainingServer(QuickServer):
    """Goes on listening while its runs drain. A second signal ends them at once."""

    def __init__(self, runtime: RuntimeServer, url: str) -> None:
        super().__init__(RequestLog(runtime.asgi), 0, self._announce, runtime.shutdown)
        self.config.timeout_keep_alive = KEEP_ALIVE_S
        self.config.server_header = False
        self._runtime = runtime
        self._url = url

    def _announce(self) -> None:
        asyncio.get_running_loop().set_default_executor(SparingPool(MAX_THREADS))
        logger.info("start listening on %s", self._url, extra={"fields": {"url": self._url}})

    async def main_loop(self) -> None:
        await super().main_loop()
        self.stopping.clear()
        draining = asyncio.create_task(self._runtime.drain())
        again = asyncio.create_task(self.stopping.wait())
        runs = {"runs": self._runtime.active_runs}
        logger.info("Stopping. Runs get %d s to finish", DRAIN_S, extra={"fields": runs})
        await asyncio.wait((draining, again), return_when=asyncio.FIRST_COMPLETED)
        draining.cancel()
        again.cancel()
        if left := self._runtime.active_runs:
            logger.warning("Ending the unfinished runs", extra={"fields": {"runs": left}})
        # Python would wait for ever for a synchronous tool that never returns.
        deadline = threading.Timer(EXIT_S, os._exit, [0])
        deadline.daemon = True
        deadline.start()


def _listen(host: str, port: int, *, public: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not public and not is_loopback_address(str(address[0])):
            raise B4Error(
                f"The app has no src/auth.py, so anyone who can reach {host} could run its tools "
                "and answer its prompts. Add that file, or pass --no-auth if a proxy in front "
                "authenticates every request. A langgraph.json project has only that second way."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise B4Error(
            f"Cannot listen on {host}, port {port}: {error}. Check --host and --port, "
            "or HOST and PORT."
        ) from error
    # asyncio sets this only on the sockets of listeners that it has made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(root: Path, host: str, port: int, *, no_auth: bool) -> None:
    formatter = log_as_json()
    try:
        loaded = load_deployed(root)
    finally:
        formatter.read_environment()
    public = no_auth or loaded.hooks.auth is not None
    runtime = RuntimeServer(loaded, public=public)
    listener = _listen(host, port, public=public)
    loaded.commands.closed_ports = (listener.getsockname()[1],)
    if loaded.hooks.auth is None:
        logger.warning("The app has no src/auth.py, so whoever can connect is served")
    if loaded.env_file.is_file() and loaded.env_file != loaded.app.config_file:
        logger.warning("%s is not read. Set its variables in the environment", loaded.env_file)
    if loaded.config.debugger:
        logger.warning("The config turns the debugger on, for every caller")
    gc.freeze()  # Collections now skip the libraries' objects.
    DrainingServer(runtime, _url(listener)).run([listener])
    logger.info("Stopped")


def main() -> None:
    root, host, port, *flags = sys.argv[1:]
    # A container's first process ignores a signal that it has no handler for.
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: os._exit(0))
    try:
        serve(Path(root), host, int(port), no_auth="--no-auth" in flags)
    except B4Error as error:
        logger.error("%s", error)
        os._exit(1)  # Half-loaded code may have left threads that would never end.
    except SystemExit:  # uvicorn has logged why the runtime did not open.
        os._exit(1)


if __name__ == "__main__":
    main()
