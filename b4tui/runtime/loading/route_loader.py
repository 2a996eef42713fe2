"""Finding an app's routes and loading each, with an agent's tools, plan and subagents."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from b4tui.core.app.routes import Route, RouteMemory
from b4tui.core.config import Config
from b4tui.core.config.block import suggest
from b4tui.core.errors import AppError
from b4tui.core.system_prompt.assembly import PromptRecipe
from b4tui.core.system_prompt.plans import MAX_PLAN_BYTES, PLAN_FILE, parse_plan
from b4tui.core.system_prompt.prompt_files import (
    LinkCheck,
    RefusedLinkError,
    follow_link,
    read_resolved,
)
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.loading.importer import AppImporter
from b4tui.runtime.loading.unserved import refuse_exports, refuse_files
from b4tui.runtime.memory.app_memory import AppMemory
from b4tui.runtime.memory.route_memory import BoundMemory
from b4tui.runtime.tools.agent_tools import PLAN_TOOL, task_tool
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME, TASK_TOOL_NAME, WORKSPACE_TOOL_NAMES, Tool
from b4tui.sdk import Agent, Memory, ScriptedModel

ENTRY_FILE = "index.py"
MEMORY_FILE = "memory.py"
MAX_TOOL_NAME = 64
MAX_SUBAGENT_DEPTH = 3

logger = logging.getLogger(__name__)

_SUBAGENT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
# A kind is told by type as well as name: LangGraph code often calls a node `agent` and a builder
# `workflow`.
_KINDS: dict[str, tuple[Callable[[object], bool], str]] = {
    "agent": (lambda value: isinstance(value, Agent), "a b4tui.sdk.Agent"),
    "graph": (lambda value: hasattr(value, "ainvoke"), "a compiled LangGraph graph"),
    "workflow": (callable, "a function"),
}


@dataclass(frozen=True)
class LoadedRoute:
    """A route's folder, once its code has run."""

    route: Route
    folder: Path
    target: Any
    """The `Agent`, graph or function that `index.py` defines. The rest is for agents only."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    workspace_tools: tuple[str, ...] = ()
    subagents: Mapping[str, LoadedRoute] = field(default_factory=dict)
    memory: BoundMemory | None = None


@dataclass(frozen=True)
class RouteLoader:
    importer: AppImporter
    config: Config
    memory: AppMemory
    link_check: LinkCheck

    def load_all(self, app_dir: Path) -> list[LoadedRoute]:
        routes: dict[str, LoadedRoute] = {}
        for folder in _route_folders(app_dir):
            parts = folder.relative_to(app_dir).parts
            route_id = "/" + "/".join(part for part in parts if not re.fullmatch(r"\(.*\)", part))
            if twin := routes.get(route_id):
                other = self.importer.relative(twin.folder)
                problem = f"The route {route_id} is defined in {other} too."
                raise self._fault(folder / ENTRY_FILE, f"{problem} Rename one of the folders.")
            routes[route_id] = self._route(route_id, folder)
        return [routes[route_id] for route_id in sorted(routes)]

    def _route(self, route_id: str, folder: Path) -> LoadedRoute:
        entry = folder / ENTRY_FILE
        names = vars(self.importer.import_file(entry))
        kind = _kind(names, self.importer.relative(entry))
        target = names[kind]
        if isinstance(target, Agent):
            return self._agent(route_id, folder, target)
        summary = inspect.getdoc(target) if inspect.isfunction(target) else None
        route = Route(route_id, kind, str(entry), description=(summary or "").partition("\n")[0])
        return LoadedRoute(route, folder, target)

    def _agent(self, route_id: str, folder: Path, agent: Agent, depth: int = 0) -> LoadedRoute:
        entry, plan = folder / ENTRY_FILE, self._plan(folder / PLAN_FILE)
        files = sorted(file for file in folder.glob("tools/*.py") if not _is_private(file))
        tools = {file.stem: self._tool(file) for file in files}
        children = {
            child.name: self._subagent(
                f"{route_id.rstrip('/')}/subagents/{child.name}", child, depth + 1
            )
            for child in sorted(folder.glob("subagents/*"))
            if child.is_dir() and not _is_private(child)
        }
        definition = self._memory_definition(folder / MEMORY_FILE)
        memory = BoundMemory(self.memory, definition, entry) if definition else None
        for name, tool in memory.tools().items() if memory else ():
            if tools.setdefault(name, tool) is not tool:
                problem = f"With a {MEMORY_FILE}, {name} is a built-in tool. Rename this file."
                raise self._fault(folder / "tools" / f"{name}.py", problem)
        workspace_tools = agent.workspace_tools
        if workspace_tools is None:
            workspace_tools = () if depth else WORKSPACE_TOOL_NAMES
        self._check_names(entry, "workspace_tools", workspace_tools, WORKSPACE_TOOL_NAMES)
        self._check_names(entry, "approve", agent.approve, [*tools, *workspace_tools])
        self._check_names(entry, "approve_subagents", agent.approve_subagents, children)

        if plan is not None:
            tools[PLAN_TOOL_NAME] = PLAN_TOOL
        if children:
            child_ids = {name: child.route.id for name, child in children.items()}
            tools[TASK_TOOL_NAME] = task_tool(route_id, child_ids, agent.approve_subagents)
        recipe = PromptRecipe(
            agent.system_prompt,
            str(folder),
            self.config.agents_md.writable and "writeFile" in (*workspace_tools, *tools),
            plan,
            {name: child.route.description for name, child in children.items()},
        )
        route = Route(
            route_id,
            "agent",
            str(entry),
            model=_model_name(agent.model),
            scripted=isinstance(agent.model, ScriptedModel),
            description=agent.description,
            suggestions=tuple(agent.suggestions),
            system_prompt=agent.system_prompt,
            subagents=tuple(children),
            memory=_described(definition) if definition else None,
            recipe=recipe,
        )
        return LoadedRoute(route, folder, agent, tools, tuple(workspace_tools), children, memory)

    def _subagent(self, route_id: str, folder: Path, depth: int) -> LoadedRoute:
        entry = folder / ENTRY_FILE
        if not _SUBAGENT_NAME.fullmatch(folder.name):
            problem = "A subagent's name has ASCII letters, digits, - and _. Rename this folder."
            raise self._fault(folder, problem)
        if depth > MAX_SUBAGENT_DEPTH:
            raise self._fault(folder, f"Subagents nest up to {MAX_SUBAGENT_DEPTH} deep.")
        if not entry.is_file():
            problem = (
                f"A subagent needs an {ENTRY_FILE}. If this is none, rename it to _{folder.name}."
            )
            raise self._fault(folder, problem)
        refuse_files("subagent", folder, self.importer.root)
        agent = getattr(self.importer.import_file(entry), "agent", None)
        if not isinstance(agent, Agent):
            raise self._fault(entry, "A subagent must define `agent`, a b4tui.sdk.Agent.")
        return self._agent(route_id, folder, agent, depth)

    def _tool(self, file: Path) -> Tool:
        name = file.stem
        if not (name.isascii() and name.isidentifier() and len(name) <= MAX_TOOL_NAME):
            raise self._fault(
                file,
                f"A tool's name has up to {MAX_TOOL_NAME} ASCII letters, digits and underscores. "
                "Rename this file.",
            )
        if name in (PLAN_TOOL_NAME, TASK_TOOL_NAME):
            raise self._fault(file, f"{name} is the name of a built-in tool. Rename this file.")
        function = getattr(self.importer.import_file(file), name, None)
        if not callable(function) or not inspect.isfunction(inspect.unwrap(function)):
            raise self._fault(
                file,
                f"This file must define a plain function named {name}. "
                f"If it is not a tool, rename it to _{file.name}.",
            )
        with self.importer.faults(file, inspect.unwrap(function).__code__.co_firstlineno):
            return Tool.from_function(name, function)

    def _memory_definition(self, file: Path) -> Memory | None:
        if not file.is_file():
            return None
        definition = getattr(self.importer.import_file(file), "memory", None)
        if not isinstance(definition, Memory):
            raise self._fault(file, "This file must define `memory`, a b4tui.sdk.Memory.")
        return definition

    def _plan(self, file: Path) -> list[JsonObject] | None:
        if not file.is_file():
            return None
        try:
            target = follow_link(file, self.link_check)
        except RefusedLinkError as error:
            logger.warning("%s: %s", self.importer.relative(file), error)
            return []
        if target.stat().st_size > MAX_PLAN_BYTES:
            raise self._fault(file, f"A plan has up to {MAX_PLAN_BYTES // 1024} KiB. Shorten it.")
        with self.importer.faults(file):
            return parse_plan(read_resolved(target))

    def _check_names(
        self, entry: Path, option: str, names: Collection[str], known: Collection[str]
    ) -> None:
        for name in names:
            if name not in known:
                advice = suggest(name, known) if known else "Remove it."
                raise self._fault(
                    entry, f'{option} lists "{name}", which this agent lacks. {advice}'
                )

    def _fault(self, path: Path, problem: str) -> AppError:
        return AppError(problem, self.importer.relative(path))


def _route_folders(folder: Path) -> Iterator[Path]:
    if (folder / ENTRY_FILE).is_file():
        yield folder
    for child in sorted(folder.iterdir()):
        is_part = child.name in ("tools", "subagents") and (folder / ENTRY_FILE).is_file()
        if child.is_dir() and not (child.is_symlink() or _is_private(child) or is_part):
            yield from _route_folders(child)


def _is_private(path: Path) -> bool:
    return path.name.startswith(("_", "."))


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


def _described(memory: Memory) -> RouteMemory:
    identity = tuple(memory.identity) if memory.identity else None
    schema = memory.schema.model_json_schema()
    return RouteMemory(memory.kind, tuple(memory.scope), identity, schema)


def _model_name(model: object) -> str:
    if isinstance(model, ScriptedModel):
        return "scripted"
    names = (model, getattr(model, "model_name", None), getattr(model, "model", None))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)
