"""An agent's MCP servers, and their tools under names that every provider accepts."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.app.install_command import install_extra
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.tools.app_tools import TOOL_NAME
from b4tui.runtime.tools.content_blocks import from_blocks
from b4tui.runtime.tools.mcp.server import McpServer
from b4tui.runtime.tools.mcp.settings import ServerSettings
from b4tui.runtime.tools.tool import Action, RichResult, Tool, by_schema, definition

LOAD_WAIT_S = 15
"""How long an app's load waits for all of its servers. A slower one goes on starting."""


class ServerPool:
    """An app's servers. Agents that give the same name and settings share one."""

    def __init__(self, app: App) -> None:
        self.lists_at_load = True
        """If not, loading starts no server, so any name with a server's prefix may be its tool."""
        self._app = app
        self._servers: dict[tuple[str, str], McpServer] = {}
        self._waited = 0.0

    def for_agent(self, given: Mapping[str, Any], named: Collection[str] = ()) -> AgentServers:
        """An agent's servers. Raises TypeError for bad settings, but not for one that is down.

        `named` are the tools that the agent's options mention, which a stale list must not hide.
        """
        if given and not find_spec("fastmcp"):
            raise TypeError(f"mcp_servers needs the extra mcp. Run: {install_extra('mcp')}")
        each = [self._server(name, entry) for name, entry in given.items()]
        servers = AgentServers(each, self.lists_at_load)
        if self.lists_at_load:
            unlisted = set(named) - servers.tools().keys()
            self._wait_for(s for s in each if not s.is_known or _own(s, unlisted))
        return servers

    def refresh(self) -> None:
        """Ask every server for its tools, rather than trust what it last said, and end it."""
        self._wait_for(self._servers.values())
        for server in self._servers.values():
            server.stop()

    def findings(self) -> list[Finding]:
        faults = (server.fault for server in self._servers.values() if server.fault)
        return [Finding("error", "mcp_servers", fault) for fault in faults]

    def close(self) -> None:
        wait([server.stop() for server in self._servers.values()])

    def _server(self, name: str, entry: object) -> McpServer:
        settings = ServerSettings.of(name, entry)
        if (key := (name, settings.digest)) not in self._servers:
            self._servers[key] = McpServer(self._app, name, settings)
        return self._servers[key]

    def _wait_for(self, servers: Iterable[McpServer]) -> None:
        began, starts = time.monotonic(), {server.start(): server for server in servers}
        for late in wait(starts, max(LOAD_WAIT_S - self._waited, 0)).not_done:
            server = starts[late]
            server.fault = f"The MCP server {server.name} had not started after {LOAD_WAIT_S} s."
        self._waited += time.monotonic() - began


@dataclass(frozen=True)
class AgentServers:
    each: Sequence[McpServer] = ()
    are_listed: bool = True
    """Whether loading made sure of their tools."""

    def start(self) -> None:
        """Start those that are down. Blocks only for a first try at one with no known tools."""
        starts = {server.start(): server for server in self.each}
        wait(start for start, server in starts.items() if not (server.listed or server.has_failed))

    def tools(self) -> dict[str, Tool]:
        made = (_tool(server, listed) for server in self.each for listed in server.listed)
        return {tool.name: tool for tool in made}

    def possible_names(self, named: Collection[str]) -> list[str]:
        """The tools' names, and any of `named` that a server which has not said may still have."""
        silent = (server for server in self.each if server.fault or not self.are_listed)
        return [*self.tools(), *(name for server in silent for name in _own(server, named))]

    def server_of(self, tool: str) -> McpServer | None:
        """The server that a tool of this name would belong to."""
        return next((server for server in self.each if _own(server, [tool])), None)


def _own(server: McpServer, names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(f"{server.name}__")]


def _tool(server: McpServer, listed: JsonObject) -> Tool:
    name = f"{server.name}__{listed['name']}"
    if not TOOL_NAME.fullmatch(name):
        # The digest keeps `a.b` and `a/b` apart, whatever else the server lists.
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{digest}"

    async def run(arguments: Mapping[str, Any]) -> RichResult:
        result = from_blocks(await server.call(listed["name"], arguments))
        return replace(result, text=server.mask(result.text))

    def prepare(given: Mapping[str, Any]) -> Action:
        return Action(partial(run, given), arguments=by_schema(name, listed["parameters"], given))

    schema = definition(name, listed["description"], listed["parameters"])
    return Tool(name, schema, prepare, asks=True)
