"""An agent's MCP servers in an isolated thread.

A server starts only for a tool that is listed to run, or to show a real model its tools. A replay
does not read the lists in `.b4/` either, so it goes the same way in a fresh checkout. All that a
list did to a call, which is to turn it away or to add defaults, is recorded with the call.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.suggestion import suggest
from b4tui.runtime.tools.mcp.agent_servers import AgentServers
from b4tui.runtime.tools.tool import Action, Tool, ToolError, definition


@dataclass(frozen=True, kw_only=True)
class McpSubstitute(AgentServers):
    run: Collection[str]
    named: Collection[str]
    """The tools that have a result or a function in their place."""
    asks_real_model: Callable[[], bool] = field(repr=False)
    reads_lists: bool
    """Whether the lists in `.b4/` count with no real model, as they do while a thread is saved."""

    def start(self) -> None:
        if self.each and self.asks_real_model():
            wait(server.start() for server in self.each if not (server.listed or server.has_failed))

    def tools(self) -> dict[str, Tool]:
        listed = super().tools()
        if not self._uses_lists():
            return {name: tool for name, tool in listed.items() if name in self.run}
        return listed | {name: unlisted(name) for name in self.named if self.is_unlisted(name)}

    def is_unlisted(self, tool: str) -> bool:
        """Whether a name counts as a server's tool, for want of a list that could tell."""
        server = self.server_of(tool)
        return server is not None and not (server.listed and self._uses_lists())

    def _uses_lists(self) -> bool:
        return bool(self.each) and (self.reads_lists or self.asks_real_model())


def unlisted(name: str, defaults: JsonObject | None = None) -> Tool:
    """A server's tool that takes any arguments. Only a substitute can give its result."""

    def prepare(given: Mapping[str, Any]) -> Action:
        return Action(partial(_refuse, name), arguments={**(defaults or {}), **given})

    return Tool(name, definition(name, None, {}), prepare, asks=True)


def start_to_run(servers: AgentServers, run: Collection[str]) -> None:
    """Start the servers whose tools are listed to run. Blocks, and raises unless they have them."""
    for name in run:
        if server := servers.server_of(name):
            server.start().result()
            if server.fault:
                raise B4Error(f"{server.fault.rstrip('.')}. The case lists {name} to run.")
            if name not in (known := AgentServers([server]).tools()):
                problem = f'The MCP server {server.name} has no tool "{name}".'
                raise B4Error(f"{problem} {suggest(name, known)}")


def _refuse(tool: str) -> None:
    raise ToolError(f"The MCP server of {tool} has not listed it. `b4tui check` says why.")
