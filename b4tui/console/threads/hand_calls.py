"""The tools that a route's model is offered, and calling one by hand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from b4tui.client.errors import UnsupportedError
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.run_input import missing_segments, with_parameters
from b4tui.core.app.routes import Route, RouteTool
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.hand_call import HandCall
from b4tui.protocol.messages import as_object, as_text

ONLY_BY_A_MODEL = (
    "B4 has no request that runs a tool without its model, so this app's tools cannot be called "
    "by hand. Ask the agent to call it."
)


async def offered_tools(services: Services, route: Route) -> list[RouteTool]:
    """The runtime's own list, which has the MCP servers' tools too. Failing that, the app's."""
    try:
        listed = await _listed(services, route)
    except UnsupportedError:
        if services.connection.description is None:
            raise B4Error("This server does not list its tools. Name its app with --cwd.") from None
        return list(route.tools)
    known = {tool.name: tool for tool in route.tools}
    return [
        replace(tool, built_in=known.get(tool.name, tool).built_in) for tool in map(_tool, listed)
    ]


async def callable_tool(services: Services, route: Route, name: str) -> RouteTool:
    """The tool of that name. Raises if it cannot be called by hand, before any thread is made."""
    try:
        listed = {as_text(entry.get("name")): entry for entry in await _listed(services, route)}
    except UnsupportedError:
        raise B4Error(ONLY_BY_A_MODEL) from None
    if name not in listed:
        raise B4Error(f"{route.id} has no tool {name}. Its tools: {', '.join(listed) or 'none'}.")
    if not listed[name].get("callable"):
        raise B4Error(f"{name} needs a model, so it cannot be called by hand.")
    return _tool(listed[name])


def require_parameters(route: Route, parameters: Mapping[str, str], advice: str) -> None:
    for segment in missing_segments(route, parameters):
        raise B4Error(f"{route.id} needs a value for {segment.name}. {advice}")


def call_by_hand(conversation: Conversation, name: str, args: JsonObject) -> None:
    assert conversation.route is not None
    call = HandCall(name, args, with_parameters(conversation.route, {}, conversation.parameters))
    conversation.send(call.message, call)


async def _listed(services: Services, route: Route) -> list[JsonObject]:
    if route.kind != "agent":
        raise B4Error(f"{route.id} is a {route.kind}, so its own code decides which tools it has.")
    return await (await services.connection.client()).tools(route.key)


def _tool(entry: JsonObject) -> RouteTool:
    name, description = as_text(entry.get("name")), as_text(entry.get("description"))
    return RouteTool(
        name, description, entry.get("asks") is True, as_object(entry.get("parameters"))
    )
