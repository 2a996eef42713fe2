"""Describing a loaded app as plain data, which is all that the console may hold of it."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from b4tui.core.app.description import INSTANCE, STORE_KEYS, AppDescription, value_at
from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route, RouteGraph, RouteTool
from b4tui.core.config.block import ConfigBlock
from b4tui.core.config.langgraph_project import LangGraphProject
from b4tui.core.models.providers import PROVIDER_KEYS, split_model
from b4tui.core.permissions.confinement import Confinement
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.describe_graph import describe_graph
from b4tui.runtime.loading.graph_factory import open_graph
from b4tui.runtime.loading.imported_files import imported_files
from b4tui.runtime.loading.langsmith_limits import langsmith_findings
from b4tui.runtime.loading.project_loader import hidden_packages, missing_dependencies
from b4tui.runtime.loading.route_loader import LoadedRoute
from b4tui.runtime.memory.app_memory import Embedder
from b4tui.runtime.models.tool_schemas import portable
from b4tui.runtime.store_calls import methods_of
from b4tui.runtime.tools.workspace import Workspace
from b4tui.sdk import Agent

# Far deeper than any key of the config. It ends a value that contains itself.
MAX_DEPTH = 12
FACTORY_TIME_LIMIT_S = 10


def describe(loaded: LoadedApp) -> AppDescription:
    workspace = Workspace(loaded)
    graphs, undescribed = _graphs(loaded)
    routes = tuple(
        replace(each.route, tools=_offered(each, workspace), graph=graphs.get(each.route.id))
        for each in loaded.routes
    )
    description = describe_config(loaded.app, written_config(loaded.config), loaded.env_file)
    models = tuple(dict.fromkeys(_named_models(loaded.routes)))
    providers = {split_model(model)[0] for model in models} & {*PROVIDER_KEYS, "ollama"}
    packages = sorted(f"langchain_{provider}" for provider in providers)
    broken = loaded.broken
    at_fault = (os.path.normpath(broken.root / f.file) for f in broken.faults if f.file)
    return replace(
        description,
        routes=tuple(sorted((*routes, *broken.routes.values()), key=lambda route: route.id)),
        fault=next(iter(broken.faults), None),
        sources=(*description.sources, *at_fault),
        findings=(
            *description.findings,
            *undescribed,
            *loaded.mcp_servers.findings(),
            *_tools_refused_to_users(loaded, routes),
        ),
        langsmith_findings=langsmith_findings(loaded),
        permissions_mode=loaded.rules.mode,
        confinement=Confinement() if loaded.app.traits.lists_graphs else loaded.confinement,
        models=models,
        missing_packages=tuple(name.replace("_", "-") for name in packages if not find_spec(name)),
    )


def describe_config(app: App, config: Any, env_file: Path) -> AppDescription:
    """Describe whatever the app defined as its config, valid or not."""
    app_dir = value_at(config, "appDir")
    folder = app.root / (app_dir if isinstance(app_dir, str) else "src/app")
    description = AppDescription(
        routes=(),
        config=_opaque(config) if isinstance(config, Mapping) else {},
        env_file=env_file,
        stores={name: methods_of(name, store) for name, store in stores_in(config).items()},
        sources=(*imported_files(), *_route_folders(app, folder)),
    )
    if not app.traits.lists_graphs:
        return description
    project = LangGraphProject.read(app)
    findings = (*project.unserved(), *missing_dependencies(project), *hidden_packages(project))
    return replace(description, project=project.shown(), findings=findings)


def stores_in(config: Any) -> dict[str, object]:
    found = {name: value_at(config, *keys) for name, keys in STORE_KEYS.items()}
    if found["embedder"] is not None:
        found["embedder"] = Embedder(found["embedder"])
    return {name: store for name, store in found.items() if store is not None}


def written_config(value: Any) -> Any:
    """The keys that the app set, with its live objects."""
    if not isinstance(value, ConfigBlock):
        return value
    return {
        field.alias or name: written_config(getattr(value, name))
        for name, field in type(value).model_fields.items()
        if name in value.model_fields_set
    }


def _opaque(value: Any, path: tuple[str, ...] = ()) -> Any:
    if value is not None and (path in STORE_KEYS.values() or len(path) > MAX_DEPTH):
        return _instance(value)
    match value:
        case float() if not math.isfinite(value):
            return str(value)
        case None | str() | int() | float():
            return value
        case Mapping():
            return {str(key): _opaque(item, (*path, str(key))) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_opaque(item, (*path, "")) for item in value]
    return _instance(value)


def _instance(value: object) -> dict[str, str]:
    return {INSTANCE: str(getattr(value, "__name__", type(value).__name__))}


def _graphs(loaded: LoadedApp) -> tuple[dict[str, RouteGraph], list[Finding]]:
    """The graphs and chains by route, and a warning for each that cannot be described."""
    graphs, findings = {}, []

    async def add(each: LoadedRoute) -> None:
        try:
            async with (
                asyncio.timeout(FACTORY_TIME_LIMIT_S),
                open_graph(each.target, {"configurable": {}}, loaded.store, to_run=False) as graph,
            ):
                graphs[each.route.id] = describe_graph(graph)
        except Exception as error:  # A factory may need a run's config, so runs may still work.
            problem = f"takes JSON, since its graph could not be read. {error!r}"
            findings.append(Finding("warning", each.route.id, problem))

    async def add_all() -> None:
        await asyncio.gather(*map(add, wanted))

    if wanted := [each for each in loaded.routes if each.route.kind in ("graph", "chain")]:
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may have a running loop.
            thread.submit(asyncio.run, add_all()).result()
    return graphs, findings


def _tools_refused_to_users(loaded: LoadedApp, routes: Iterable[Route]) -> Iterator[Finding]:
    offered = {tool.name for route in routes for tool in route.tools if tool.built_in}
    refused = [name for name in ("writeFile", "editFile", "runBash") if name in offered]
    if refused and loaded.config.sandbox is None and loaded.hooks.keeps_apart("workspace"):
        problem = (
            f"with users and no sandbox the workspace is read-only, so {', '.join(refused)} will "
            'fail. Set sandbox.provider, add "workspace" to `shared`, or narrow `workspace_tools`.'
        )
        yield Finding("warning", "src/auth.py", problem)


def _named_models(routes: Iterable[LoadedRoute]) -> Iterator[str]:
    for each in routes:
        if isinstance(each.target, Agent) and isinstance(each.target.model, str):
            yield each.target.model
        yield from _named_models(each.subagents.values())


def _route_folders(app: App, app_dir: Path) -> Iterator[str]:
    yield str(app_dir)
    if app_dir.resolve().is_relative_to(app.root):
        for folder, names, _ in os.walk(app_dir):
            names[:] = [
                name
                for name in names
                if not name.startswith(("_", ".")) and Path(folder, name) != app.workspace
            ]
            yield from (str(Path(folder, name)) for name in names)


def _offered(loaded: LoadedRoute, workspace: Workspace) -> tuple[RouteTool, ...]:
    tools = {**workspace.tools(loaded.workspace_tools), **loaded.current_tools()}
    return tuple(
        RouteTool(
            name,
            tool.schema["function"]["description"],
            tool.asks or name in (*loaded.target.approve, *loaded.target.approve_every_time),
            portable(tool.schema["function"]["parameters"]),
            built_in=name not in loaded.authored and not tool.asks,
        )
        for name, tool in tools.items()
    )
