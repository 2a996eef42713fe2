"""The tools that a route's model is offered, as data for the console."""

from __future__ import annotations

from dataclasses import replace

from b4tui.core.app.routes import Route, RouteTool
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.loaded_route import LoadedRoute
from b4tui.runtime.models.tool_schemas import portable
from b4tui.runtime.tools.workspace import Workspace


def routes_with_tools(app: LoadedApp) -> tuple[Route, ...]:
    workspace = Workspace(app)
    return tuple(replace(each.route, tools=_offered(each, workspace)) for each in app.routes)


def _offered(loaded: LoadedRoute, workspace: Workspace) -> tuple[RouteTool, ...]:
    tools = {**workspace.tools(loaded.workspace_tools), **loaded.tools}
    return tuple(
        RouteTool(
            name,
            tool.schema["function"]["description"],
            name in loaded.target.approve,
            portable(tool.schema["function"]["parameters"]),
            built_in=not (loaded.folder / "tools" / f"{name}.py").is_file(),
        )
        for name, tool in tools.items()
    )
