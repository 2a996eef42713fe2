"""One session with an MCP server, through LangChain's MCP support and its client."""

from __future__ import annotations

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from fastmcp import Client
from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from jsonschema import Draft7Validator, FormatChecker, SchemaError
from langchain_core.tools import StructuredTool, ToolException
from mcp.types import Tool as ListedTool

from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.tools.mcp.settings import ServerSettings

with warnings.catch_warnings(action="ignore"):  # It says that it is in beta.
    from langchain.mcp import as_langchain_tool

MAX_EVENT_BYTES = 64 * 2**20
MAX_LINE_CHARS = 8192

# The client adds HOME, LOGNAME, PATH, SHELL, TERM and USER. The guardian finds strays by its mark.
_HARMLESS = ("LANG", "LC_", "TZ", "TMPDIR", "B4TUI_CHILD_")


class ToolReportedError(Exception):
    """The server is well, and says that the call failed."""


class McpConnection:
    def __init__(self, settings: ServerSettings, root: Path, log: Callable[[str], None]) -> None:
        self.last_lines: deque[str] = deque(maxlen=3)
        """The end of a stdio server's stderr."""
        self.stderr_reader: threading.Thread | None = None
        self._settings, self._root, self._log = settings, root, log
        self._stack = AsyncExitStack()
        self._listed: list[ListedTool] = []
        self._tools: dict[str, StructuredTool] = {}

    async def open(self, on_stderr_closed: Callable[[], object]) -> None:
        settings = self._settings
        if settings.url is None:
            reading, writing = os.pipe()
            self.stderr_reader = threading.Thread(
                target=self._read_stderr, args=(reading, on_stderr_closed), daemon=True
            )
            self.stderr_reader.start()
            with os.fdopen(writing, "w") as stderr:
                inherited = {k: v for k, v in os.environ.items() if k.startswith(_HARMLESS)}
                await self._connect(
                    StdioTransport(
                        str(settings.command),
                        [str(argument) for argument in settings.args],
                        inherited | settings.env,
                        str(self._root / settings.cwd),
                        keep_alive=False,
                        log_file=stderr,
                    )
                )
        elif settings.type == "sse":
            await self._connect(SSETransport(settings.url, settings.headers))
        else:
            await self._connect(
                StreamableHttpTransport(
                    settings.url, settings.headers, max_sse_event_size=MAX_EVENT_BYTES
                )
            )

    async def close(self) -> None:
        await self._stack.aclose()

    async def list_tools(self) -> list[JsonObject]:
        """Each tool's `name`, `description` and `parameters`."""
        if (listed := await self._client.list_tools()) != self._listed:
            made = [await as_langchain_tool(t, self._client) for t in listed if self._is_valid(t)]
            self._tools = {tool.name: tool for tool in made if isinstance(tool, StructuredTool)}
            self._listed = listed
        return [
            {"name": name, "description": tool.description, "parameters": tool.args_schema}
            for name, tool in self._tools.items()
        ]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> list[Any]:
        """The result's content blocks."""
        if not (name in self._tools and (coroutine := self._tools[name].coroutine)):
            raise ToolReportedError(f"The server no longer has the tool {name}.")
        try:
            # Not `ainvoke`, which keeps arguments named `config` or `run_manager` for itself.
            blocks, artifact = await coroutine(**arguments)
        except ToolException as error:
            if error.__cause__:
                raise error.__cause__ from None
            raise ToolReportedError(str(error)) from None
        except NotImplementedError:
            raise ToolReportedError("The tool ran, but audio results are not served.") from None
        return list(blocks or ([dump_json(artifact["structured_content"])] if artifact else []))

    def _is_valid(self, tool: ListedTool) -> bool:
        """Whether its schema is one. A provider would refuse every request that offered it."""
        try:
            # With no formats checked, since a pattern may be in JavaScript's dialect.
            Draft7Validator.check_schema(tool.input_schema, format_checker=FormatChecker(()))
        except SchemaError as error:
            self._log(f"{tool.name} is left out, as its schema is invalid: {error.message}")
            return False
        return True

    async def _connect(self, transport: Any) -> None:
        async def log_message(message: Any) -> None:
            self._log(f"{message.level}: {message.data}")

        # With no handler for them, the server is not offered sampling, roots or elicitation.
        self._client: Client[Any] = Client(transport, log_handler=log_message, cache=False)
        self._stack.push_async_callback(self._client.close)
        await self._stack.enter_async_context(self._client)

    def _read_stderr(self, descriptor: int, on_closed: Callable[[], object]) -> None:
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as stream:
            while line := stream.readline(MAX_LINE_CHARS):
                if line := line.rstrip():
                    self.last_lines.append(line)
                    self._log(line)
        on_closed()
