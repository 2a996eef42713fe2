"""Finding an app's routes."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from b4tui.core.app.routes import Route
from b4tui.core.errors import AppError
from b4tui.runtime.loading.agent_loader import AgentLoader
from b4tui.runtime.loading.loaded_route import ENTRY_FILE, LoadedRoute, is_private
from b4tui.runtime.loading.unserved import refuse_exports
from b4tui.sdk import Agent

__all__ = ["LoadedRoute", "discover_routes"]

# A kind is told by type as well as name: LangGraph code often calls a node `agent` and a builder
# `workflow`.
_KINDS: dict[str, tuple[Callable[[object], bool], str]] = {
    "agent": (lambda value: isinstance(value, Agent), "a b4tui.sdk.Agent"),
    "graph": (lambda value: hasattr(value, "ainvoke"), "a compiled LangGraph graph"),
    "workflow": (callable, "a function"),
}


def discover_routes(agents: AgentLoader, app_dir: Path) -> list[LoadedRoute]:
    importer = agents.importer
    routes: dict[str, LoadedRoute] = {}
    for folder in _route_folders(app_dir):
        parts = folder.relative_to(app_dir).parts
        route_id = "/" + "/".join(part for part in parts if not re.fullmatch(r"\(.*\)", part))
        if twin := routes.get(route_id):
            raise AppError(
                f"The route {route_id} is defined in {importer.relative(twin.folder)} too. "
                "Rename one of the folders.",
                importer.relative(folder / ENTRY_FILE),
            )
        routes[route_id] = _load_route(agents, route_id, folder)
    return [routes[route_id] for route_id in sorted(routes)]


def _route_folders(folder: Path) -> Iterator[Path]:
    if (folder / ENTRY_FILE).is_file():
        yield folder
    for child in sorted(folder.iterdir()):
        is_part = child.name in ("tools", "subagents") and (folder / ENTRY_FILE).is_file()
        if child.is_dir() and not (child.is_symlink() or is_private(child) or is_part):
            yield from _route_folders(child)


def _load_route(agents: AgentLoader, route_id: str, folder: Path) -> LoadedRoute:
    importer = agents.importer
    entry = folder / ENTRY_FILE
    names = vars(importer.import_file(entry))
    kind = _kind(names, importer.relative(entry))
    target = names[kind]
    if isinstance(target, Agent):
        return agents.load(route_id, folder, target)
    summary = inspect.getdoc(target) if inspect.isfunction(target) else None
    description = (summary or "").partition("\n")[0]
    return LoadedRoute(Route(route_id, kind, str(entry), description=description), folder, target)


def _kind(names: Mapping[str, object], file: str) -> str:
    kinds = [kind for kind, (fits, _) in _KINDS.items() if fits(names.get(kind))]
    if len(kinds) == 1:
        return kinds[0]
    if kinds:
        raise AppError(f"This file defines {' and '.join(kinds)}. Keep one (B4_E1008).", file)
    refuse_exports(names, file)
    for kind, (_, expected) in _KINDS.items():
        if kind in names:
            raise AppError(f"`{kind}` must be {expected}, not {type(names[kind]).__name__}.", file)
    raise AppError("This file must define `agent`, `graph` or `workflow` (B4_E1007).", file)
