"""Finding an app's routes and their tools."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from b4tui.core.config.section import suggest
from b4tui.core.errors import AppError
from b4tui.core.routes import Route
from b4tui.runtime.importer import AppImporter
from b4tui.runtime.tools.tool import WORKSPACE_TOOL_NAMES, Tool
from b4tui.runtime.unserved import refuse_exports, refuse_files
from b4tui.sdk import Agent, ScriptedModel

ENTRY_FILE = "index.py"
MAX_TOOL_NAME = 64

# A kind is told by type as well as name: LangGraph code often calls a node `agent` and a builder
# `workflow`.
_KINDS: dict[str, tuple[Callable[[object], bool], str]] = {
    "agent": (lambda value: isinstance(value, Agent), "a b4tui.sdk.Agent"),
    "graph": (lambda value: hasattr(value, "ainvoke"), "a compiled LangGraph graph"),
    "workflow": (callable, "a function"),
}


@dataclass(frozen=True)
class LoadedRoute:
    route: Route
    folder: Path
    target: Any
    """The `Agent`, graph or function that the route's `index.py` defines."""
    tools: Mapping[str, Tool] = field(default_factory=dict)


def discover_routes(importer: AppImporter, app_dir: Path) -> list[LoadedRoute]:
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
        routes[route_id] = _load_route(importer, route_id, folder)
    return [routes[route_id] for route_id in sorted(routes)]


def _is_private(path: Path) -> bool:
    return path.name.startswith(("_", "."))


def _route_folders(folder: Path) -> Iterator[Path]:
    if (folder / ENTRY_FILE).is_file():
        yield folder
    for child in sorted(folder.iterdir()):
        holds_tools = child.name == "tools" and (folder / ENTRY_FILE).is_file()
        if child.is_dir() and not (child.is_symlink() or _is_private(child) or holds_tools):
            yield from _route_folders(child)


def _load_route(importer: AppImporter, route_id: str, folder: Path) -> LoadedRoute:
    refuse_files("route", folder, importer.root)
    entry = folder / ENTRY_FILE
    names = vars(importer.import_file(entry))
    kind = _kind(names, importer.relative(entry))
    route, target = Route(route_id, kind, str(entry)), names[kind]
    if not isinstance(target, Agent):
        summary = inspect.getdoc(target) if inspect.isfunction(target) else None
        description = (summary or "").partition("\n")[0]
        return LoadedRoute(replace(route, description=description), folder, target)

    files = sorted(file for file in folder.glob("tools/*.py") if not _is_private(file))
    tools = {file.stem: _load_tool(importer, file) for file in files}
    known = [*tools, *WORKSPACE_TOOL_NAMES]
    for name in target.approve:
        if name not in known:
            raise AppError(
                f'approve lists "{name}", which is no tool of this route. {suggest(name, known)}',
                importer.relative(entry),
            )
    route = replace(
        route,
        model=_model_name(target.model),
        scripted=isinstance(target.model, ScriptedModel),
        description=target.description,
        suggestions=tuple(target.suggestions),
    )
    return LoadedRoute(route, folder, target, tools)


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


def _load_tool(importer: AppImporter, file: Path) -> Tool:
    name = file.stem
    if not (name.isascii() and name.isidentifier() and len(name) <= MAX_TOOL_NAME):
        raise AppError(
            f"A tool's name has up to {MAX_TOOL_NAME} ASCII letters, digits and underscores. "
            "Rename this file.",
            importer.relative(file),
        )
    function = getattr(importer.import_file(file), name, None)
    if not callable(function) or not inspect.isfunction(inspect.unwrap(function)):
        raise AppError(
            f"This file must define a plain function named {name}. "
            f"If it is not a tool, rename it to _{file.name}.",
            importer.relative(file),
        )
    with importer.faults(file, inspect.unwrap(function).__code__.co_firstlineno):
        return Tool.from_function(name, function)


def _model_name(model: object) -> str:
    if isinstance(model, ScriptedModel):
        return "scripted"
    names = (model, getattr(model, "model_name", None), getattr(model, "model", None))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)
