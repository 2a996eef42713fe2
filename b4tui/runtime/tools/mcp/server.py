"""Keeping one MCP server usable: starting it when needed, and again if it dies or hangs.

Its list of tools is kept on disk, so that loading an app neither starts a server that it has seen
before nor imports the client. Sessions live on a loop of their own, as an app loads outside one.
"""

from __future__ import annotations

import asyncio
import atexit
import gc
import json
import logging
import math
import threading
import time
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import replace_file
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import environment_secrets
from b4tui.runtime.tools.mcp.settings import ServerSettings
from b4tui.runtime.tools.tool import ToolError

if TYPE_CHECKING:
    from b4tui.runtime.tools.mcp.connection import McpConnection

START_LIMIT_S = 60
"""Long enough for `npx` or `uvx` to download a server."""
ANSWER_LIMIT_S = 5
"""A server that takes longer than this to list its tools again counts as hung."""
RETRY_AFTER_S = 30
EXIT_WAIT_S = 0.3
"""How long the servers get to end by themselves. The guardian then ends what is left."""

T = TypeVar("T")

logger = logging.getLogger(__name__)
_started: set[McpServer] = set()


class McpServer:
    def __init__(self, app: App, name: str, settings: ServerSettings) -> None:
        self.name = name
        self.listed: list[JsonObject] = []
        """The tools that it had when it last answered."""
        self.fault = ""
        """Why it did not start, the last time that it was tried."""
        self.is_known = False
        """Whether it has ever been tried with these settings."""
        self._app, self._settings = app, settings
        self._record = app.console_dir / "mcp" / f"{name}.{settings.digest}.json"
        self._secrets = environment_secrets()
        self._secrets.add(settings.secrets)
        self._connection: McpConnection | None = None
        self._starting: Future[Any] | None = None
        self._failed_at = -math.inf
        self._changing = asyncio.Lock()
        self._open_calls = 0
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self._record.read_bytes())
            self.listed, self.fault, self.is_known = record["tools"], record["fault"], True

    @property
    def has_failed(self) -> bool:
        """Whether a start has failed in this process."""
        return self._failed_at > -math.inf

    def start(self) -> Future[Any]:
        """Start it in the background, unless it is up, is on its way, or has only just failed."""
        is_due = self._connection is None and time.monotonic() - self._failed_at > RETRY_AFTER_S
        if self._starting is None or (self._starting.done() and is_due):
            self._starting = _submit(self._ready())
        return self._starting

    def stop(self) -> Future[None]:
        return _submit(self._stop())

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> list[Any]:
        """A tool's content blocks. A call is never repeated, since it may have taken effect."""
        return await asyncio.wrap_future(_submit(self._call(tool, arguments)))

    def mask(self, text: str) -> str:
        return self._secrets.mask(text)

    # The methods below run on the servers' loop.

    async def _call(self, tool: str, arguments: Mapping[str, Any]) -> list[Any]:
        # A cancelled run leaves the server starting, for the next one.
        if (connection := await asyncio.shield(self._ready())) is None:
            raise ToolError(self.fault)
        from b4tui.runtime.tools.mcp.connection import ToolReportedError

        self._open_calls += 1
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await connection.call(tool, arguments)
        except ToolReportedError as error:
            raise ToolError(self.mask(str(error))) from None
        except TimeoutError:
            problem = f"gave no result in {self._settings.timeout:g} s"
        except Exception as error:
            problem = f"failed: {self._explain(error)}"
        finally:
            self._open_calls -= 1
        await self._drop_if_unwell()
        restarted = ""
        if self._connection is not connection:
            restarted = " It is being restarted."
            self.start()
        raise ToolError(
            f"The MCP server {self.name} {problem.rstrip('.')}.{restarted} "
            "The call may have taken effect, so check first."
        )

    async def _ready(self) -> McpConnection | None:
        """A session that has just answered, or None if the server does not start."""
        await self._drop_if_unwell()
        async with self._changing:
            if self._connection is None:
                await self._open()
            return self._connection

    async def _open(self) -> None:
        from b4tui.runtime.tools.mcp.connection import McpConnection

        connection = McpConnection(self._settings, self._app.root, self._log)
        try:
            async with asyncio.timeout(START_LIMIT_S):
                await connection.open(lambda: _submit(self._drop_if_unwell()))
                listed = await connection.list_tools()
        except Exception as error:
            await _close(connection)
            if connection.stderr_reader:
                await asyncio.to_thread(connection.stderr_reader.join, 1)
            said = " ".join(connection.last_lines)
            reason = self._explain(error) + (f". It said: {self.mask(said)}" if said else "")
            self._failed_at = time.monotonic()
            self._remember(self.listed, f"The MCP server {self.name} did not start: {reason}")
            logger.warning("%s", self.fault)
        else:
            self._connection = connection
            _started.add(self)
            self._remember(listed, "")

    async def _drop_if_unwell(self) -> None:
        """Ask for the tools, which also keeps the list fresh. A busy server need not answer."""
        async with self._changing:
            if (connection := self._connection) is None or self._open_calls:
                return
            try:
                async with asyncio.timeout(ANSWER_LIMIT_S):
                    self._remember(await connection.list_tools(), "")
            except Exception as error:
                what = "hangs" if isinstance(error, TimeoutError) else "has gone"
                logger.warning("The MCP server %s %s, and will be restarted.", self.name, what)
                self._connection = None
                await _close(connection)

    async def _stop(self) -> None:
        async with self._changing:
            connection, self._connection = self._connection, None
            _started.discard(self)
            if connection:
                await _close(connection)

    def _remember(self, listed: list[JsonObject], fault: str) -> None:
        if self.is_known and (listed, fault) == (self.listed, self.fault):
            return
        self.listed, self.fault, self.is_known = listed, fault, True
        with suppress(OSError, B4Error):  # Without the record, the next load is only slower.
            self._app.make_state_dirs()
            replace_file(self._record, json.dumps({"tools": listed, "fault": fault}).encode())

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = str(error).partition("\n")[0].removeprefix("Client failed to connect: ")
        if self._settings.url:  # Some services put the key in the path.
            text = text.replace(self._settings.url, "its url")
        return self.mask(text) or ("no answer" if isinstance(error, TimeoutError) else repr(error))

    def _log(self, line: str) -> None:
        logger.warning("[mcp %s] %s", self.name, self.mask(line))


async def _close(connection: McpConnection) -> None:
    with suppress(Exception):  # A broken session raises its fault again.
        await connection.close()


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    atexit.register(_stop_all)
    return loop


def _stop_all() -> None:
    """Close every session at exit. A reload waits for this process, so it must be quick."""
    wait([server.stop() for server in tuple(_started)], EXIT_WAIT_S)
    gc.freeze()  # The last collection then skips the client's many objects.
