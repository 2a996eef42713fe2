"""Finding an app's routes and loading each, with an agent's tools, plan and subagents."""

from __future__ import annotations

import inspect
import logging
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route, RouteMemory
from b4tui.core.config import Config
from b4tui.core.errors import AppError, reading_app_file
from b4tui.core.evals.file_names import EVALS_FOLDER
from b4tui.core.permissions.prompt_links import LinkCheck, RefusedLinkError, follow_link
from b4tui.core.system_prompt.assembly import PromptRecipe
from b4tui.core.system_prompt.plans import MAX_PLAN_BYTES, PLAN_FILE, parse_plan
from b4tui.core.system_prompt.prompt_files import read_resolved
from b4tui.core.system_prompt.skills import FOLDER_NAME, MAX_SKILL_BYTES, SKILL_FILE, Skill
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.suggestion import suggest
from b4tui.runtime.loading.broken_routes import BrokenRoutes
from b4tui.runtime.loading.importer import AppImporter
from b4tui.runtime.loading.state_schema import BUILT_IN_FIELDS, StateSchema
from b4tui.runtime.loading.unserved import refuse_node_files, refuse_tool_options
from b4tui.runtime.memory.app_memory import AppMemory
from b4tui.runtime.memory.route_memory import BoundMemory
from b4tui.runtime.tools.agent_tools import PLAN_TOOL, answer_tool, skill_tool, task_tool
from b4tui.runtime.tools.app_tools import is_tool, make_tool
from b4tui.runtime.tools.mcp.agent_servers import AgentServers, ServerPool
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME, TASK_TOOL_NAME, WORKSPACE_TOOL_NAMES, Tool
from b4tui.sdk import Agent, Memory, ScriptedModel

ENTRY_FILE = "index.py"
MEMORY_FILE = "memory.py"
STATE_FILE = "state.py"
MAX_TOOL_NAME = 64
MAX_SUBAGENT_DEPTH = 3

logger = logging.getLogger(__name__)

_OPTIONS_NAMING_TOOLS = ("approve", "approve_every_time", "constrain")
_MakeTool = Callable[[Any, str | None], Tool]
# A kind is told by type as well as name: LangGraph code often calls a node `agent` and a builder
# `workflow`.
_KINDS: dict[str, tuple[Callable[[object], bool], str]] = {
    "agent": (lambda value: isinstance(value, Agent), "a b4tui.sdk.Agent"),
    "graph": (lambda value: hasattr(value, "ainvoke"), "a compiled LangGraph graph"),
    "chain": (lambda value: hasattr(value, "ainvoke"), "a LangChain runnable"),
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
    state: StateSchema | None = None
    authored: tuple[str, ...] = ()
    """The names of the tools that are the app's own."""
    servers: AgentServers = field(default_factory=AgentServers)

    def current_tools(self) -> dict[str, Tool]:
        """With the MCP servers' tools, which can change while the app runs."""
        return {**self.servers.tools(), **self.tools}


@dataclass(frozen=True)
class RouteLoader:
    app: App
    importer: AppImporter
    config: Config
    memory: AppMemory
    link_check: LinkCheck

    @cached_property
    def servers(self) -> ServerPool:
        return ServerPool(self.app)

    def load_all(self, app_dir: Path, broken: BrokenRoutes) -> list[LoadedRoute]:
        routes: dict[str, LoadedRoute] = {}
        folders: dict[str, Path] = {}
        for folder in _route_folders(app_dir):
            parts = folder.relative_to(app_dir).parts
            route_id = "/" + "/".join(part for part in parts if not re.fullmatch(r"\(.*\)", part))
            if (twin := folders.setdefault(route_id, folder)) != folder:
                other = self.importer.relative(twin)
                problem = f"The route {route_id} is defined in {other} too."
                raise self._fault(folder / ENTRY_FILE, f"{problem} Rename one of the folders.")
            with broken.loading(route_id, entry := folder / ENTRY_FILE):
                names = vars(self.importer.import_file(entry))
                kind = _kind(names, self.importer.relative(entry))
                with broken.loading(route_id, entry, kind):
                    routes[route_id] = self._route(route_id, folder, kind, names)
        return [routes[route_id] for route_id in sorted(routes)]

    def _route(
        self, route_id: str, folder: Path, kind: str, names: Mapping[str, Any]
    ) -> LoadedRoute:
        entry, target = folder / ENTRY_FILE, names[kind]
        if isinstance(target, Agent):
            return self._agent(route_id, folder, target)
        self._note_unused_tools(folder, kind)
        summary = inspect.getdoc(target) if inspect.isfunction(target) else names.get("__doc__")
        route = Route(route_id, kind, str(entry), description=(summary or "").partition("\n")[0])
        return LoadedRoute(route, folder, target)

    def _agent(self, route_id: str, folder: Path, agent: Agent, depth: int = 0) -> LoadedRoute:
        entry, plan = folder / ENTRY_FILE, self._plan(folder / PLAN_FILE)
        refuse_node_files(folder, self.importer.root)
        params = Route(route_id).param_names
        state, skills = self._state(folder, params), self._skills(folder)
        make = partial(
            make_tool, params=params, state_keys=state.model.model_fields if state else ()
        )
        authored = self._authored_tools(folder, agent, make)
        children = {
            child.name: self._subagent(
                f"{route_id.rstrip('/')}/subagents/{child.name}", child, depth + 1
            )
            for child in sorted(folder.glob("subagents/*"))
            if child.is_dir() and not _is_private(child)
        }
        definition = self._memory_definition(folder / MEMORY_FILE)
        memory = BoundMemory(self.memory, definition, entry) if definition else None
        built_in = [*(memory.tools().values() if memory else ())]
        if skills:
            built_in.append(skill_tool({skill.name: skill.body for skill in skills}))
        tools = {name: tool for name, (_, tool) in authored.items()}
        tools |= {tool.name: tool for tool in built_in}
        workspace_tools = agent.workspace_tools
        if workspace_tools is None:
            workspace_tools = () if depth else WORKSPACE_TOOL_NAMES
        self._check_names(entry, "workspace_tools", workspace_tools, WORKSPACE_TOOL_NAMES)
        servers = self._mcp_servers(entry, agent, [*tools, *workspace_tools])
        self._check_names(entry, "approve_subagents", agent.approve_subagents, children)

        if plan is not None:
            tools[PLAN_TOOL_NAME] = PLAN_TOOL
        if children:
            child_ids = {name: child.route.id for name, child in children.items()}
            tools[TASK_TOOL_NAME] = task_tool(route_id, child_ids, agent.approve_subagents)
        if agent.response_format:
            with self.importer.faults(entry):
                tool = answer_tool(agent.response_format)
            tools[tool.name] = tool
        served = servers.tools()
        for name, (file, tool) in authored.items():
            if name in served:
                raise self._fault(file, f"{name} is also an MCP server's tool. Rename yours.")
            if tools[name] is not tool:
                raise self._fault(file, f"In this agent, {name} is a built-in tool. Rename yours.")
        recipe = PromptRecipe(
            agent.system_prompt,
            str(folder),
            self.config.agents_md.writable and "writeFile" in (*workspace_tools, *tools),
            plan,
            {name: child.route.description for name, child in children.items()},
            {skill.name: skill.description for skill in skills},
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
            subagent_memories=_memories_of(children.values()),
        )
        return LoadedRoute(
            route,
            folder,
            agent,
            tools,
            tuple(workspace_tools),
            children,
            memory,
            state,
            (*authored,),
            servers,
        )

    def _subagent(self, route_id: str, folder: Path, depth: int) -> LoadedRoute:
        entry = folder / ENTRY_FILE
        if not FOLDER_NAME.fullmatch(folder.name):
            problem = "A subagent's name has ASCII letters, digits, - and _. Rename this folder."
            raise self._fault(folder, problem)
        if depth > MAX_SUBAGENT_DEPTH:
            raise self._fault(folder, f"Subagents nest up to {MAX_SUBAGENT_DEPTH} deep.")
        if not entry.is_file():
            problem = (
                f"A subagent needs an {ENTRY_FILE}. If this is none, rename it to _{folder.name}."
            )
            raise self._fault(folder, problem)
        agent = getattr(self.importer.import_file(entry), "agent", None)
        if not isinstance(agent, Agent):
            raise self._fault(entry, "A subagent must define `agent`, a b4tui.sdk.Agent.")
        return self._agent(route_id, folder, agent, depth)

    def _authored_tools(
        self, folder: Path, agent: Agent, make: _MakeTool
    ) -> dict[str, tuple[Path, Tool]]:
        """Each of the app's own tools, with its file. The agent's own win over the shared ones."""
        entry, shared = folder / ENTRY_FILE, self.importer.root / "src"
        tools = {
            file.stem: (file, self._tool(file, make)) for file in _python_files(folder / "tools")
        }
        for given in agent.tools:
            with self.importer.faults(entry):
                tool = make(given, None)
            if tool.name in tools or tool.name in (PLAN_TOOL_NAME, TASK_TOOL_NAME):
                problem = f"The name {tool.name} in `tools` is taken by another tool. Rename one."
                raise self._fault(entry, problem)
            tools[tool.name] = entry, tool
        refuse_node_files(shared, self.importer.root, ["tools/*.ts"])
        for file in _python_files(shared / "tools"):
            if file.stem not in tools:
                tools[file.stem] = file, self._tool(file, make)
        return tools

    def _mcp_servers(self, entry: Path, agent: Agent, tools: Collection[str]) -> AgentServers:
        """The agent's servers. Each tool that its options name is theirs, or one of `tools`."""
        options = {name: getattr(agent, name) for name in _OPTIONS_NAMING_TOOLS}
        named = [name for names in options.values() for name in names]
        with self.importer.faults(entry):
            servers = self.servers.for_agent(agent.mcp_servers, named)
        for option, names in options.items():
            self._check_names(entry, option, names, [*tools, *servers.possible_names(named)])
        return servers

    def _note_unused_tools(self, folder: Path, kind: str) -> None:
        """B4 hands these to a workflow. Here its code imports them, perhaps only when it runs."""
        if files := _python_files(folder / "tools"):
            modules = list(sys.modules.values())
            imported = {getattr(module, "__dict__", {}).get("__file__") for module in modules}
            for file in (file for file in files if str(file) not in imported):
                name = self.importer.relative(file)
                logger.warning("%s: Only an agent is given tools. A %s imports them.", name, kind)

    def _tool(self, file: Path, make: _MakeTool) -> Tool:
        name = file.stem
        if not (name.isascii() and name.isidentifier() and len(name) <= MAX_TOOL_NAME):
            raise self._fault(
                file,
                f"A tool's name has up to {MAX_TOOL_NAME} ASCII letters, digits and underscores. "
                "Rename this file.",
            )
        if name in (PLAN_TOOL_NAME, TASK_TOOL_NAME):
            raise self._fault(file, f"{name} is the name of a built-in tool. Rename this file.")
        names = vars(self.importer.import_file(file))
        function: Any = names.get(name)
        if not is_tool(function):
            raise self._fault(
                file,
                f"This file must define a LangChain tool or a function named {name}. "
                f"If it is not a tool, rename it to _{file.name}.",
            )
        refuse_tool_options(names, self.importer.relative(file))
        code = getattr(inspect.unwrap(function), "__code__", None)
        with self.importer.faults(file, code.co_firstlineno if code else None):
            return make(function, name)

    def _memory_definition(self, file: Path) -> Memory | None:
        if not file.is_file():
            return None
        definition = getattr(self.importer.import_file(file), "memory", None)
        if not isinstance(definition, Memory):
            raise self._fault(file, "This file must define `memory`, a b4tui.sdk.Memory.")
        return definition

    def _state(self, folder: Path, params: Collection[str]) -> StateSchema | None:
        file, reducer_files = folder / STATE_FILE, _python_files(folder / "reducers")
        if not file.is_file():
            if reducer_files:
                problem = f"A reducer needs a {STATE_FILE}. If these are none, rename the folder."
                raise self._fault(folder / "reducers", problem)
            return None
        model = getattr(self.importer.import_file(file), "State", None)
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            problem = "This file must define `State`, a pydantic model."
            raise self._fault(file, f"{problem} If it is a helper, rename it to _{STATE_FILE}.")
        for name in (*BUILT_IN_FIELDS, *params):
            if name in model.model_fields:
                raise self._fault(file, f"A thread has a field {name} already. Rename yours.")
        reducers = {}
        for each in reducer_files:
            reducer = getattr(self.importer.import_file(each), each.stem, None)
            if each.stem not in model.model_fields or not callable(reducer):
                problem = "A reducer's file and its function are both named after a field of State."
                raise self._fault(each, problem)
            reducers[each.stem] = reducer
        with self.importer.faults(file):
            return StateSchema.of(model, reducers)

    def _skills(self, folder: Path) -> list[Skill]:
        skills: dict[str, Skill] = {}
        for file in self._skill_files(folder / "skills"):
            try:
                text = self._read(file, "skill", MAX_SKILL_BYTES)
            except RefusedLinkError as error:
                raise self._fault(file, str(error)) from error
            skill = Skill.parse(file.parent.name, text, by_b4=False)
            if skill.problem:
                raise self._fault(file, f"A skill needs a description. {skill.problem}")
            if skills.setdefault(skill.name, skill) is not skill:
                raise self._fault(file, f"Another skill is named {skill.name} too. Rename one.")
        return sorted(skills.values(), key=lambda skill: skill.name.casefold())

    def _skill_files(self, folder: Path) -> Iterator[Path]:
        """Each SKILL.md. What was meant as a skill and would be passed over is an error."""
        is_route = (folder / ENTRY_FILE).is_file()
        for file in () if is_route else sorted(folder.glob("*.md")):
            if not _is_private(file) and file.name.casefold() != "readme.md":
                raise self._fault(file, f"A skill is a folder. Move this to NAME/{SKILL_FILE}.")
        for file in sorted(folder.glob("*/*")):
            if file.name.casefold() != SKILL_FILE.casefold() or _is_private(file.parent):
                continue
            if file.name != SKILL_FILE:
                raise self._fault(file, f"Rename this file to {SKILL_FILE}.")
            if not FOLDER_NAME.fullmatch(file.parent.name):
                problem = "A skill's folder has ASCII letters, digits, - and _. Rename it."
                raise self._fault(file.parent, problem)
            yield file

    def _plan(self, file: Path) -> list[JsonObject] | None:
        if not file.is_file():
            return None
        try:
            return parse_plan(self._read(file, "plan", MAX_PLAN_BYTES))
        except RefusedLinkError as error:
            logger.warning("%s: %s", self.importer.relative(file), error)
            return []

    def _read(self, file: Path, what: str, max_bytes: int) -> str:
        target = follow_link(file, self.link_check)
        if target.stat().st_size > max_bytes:
            raise self._fault(file, f"A {what} has up to {max_bytes // 1024} KiB. Shorten it.")
        with reading_app_file(self.importer.relative(file)):
            return read_resolved(target)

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
        is_part = is_part or (child.name == EVALS_FOLDER and any(child.glob("*.eval.*")))
        if child.is_dir() and not (child.is_symlink() or _is_private(child) or is_part):
            yield from _route_folders(child)


def _python_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.py") if not _is_private(file))


def _is_private(path: Path) -> bool:
    return path.name.startswith(("_", "."))


def _kind(names: Mapping[str, object], file: str) -> str:
    kinds = [kind for kind, (fits, _) in _KINDS.items() if fits(names.get(kind))]
    kinds = [kind for kind in kinds if kind != "chain"] or kinds  # Beside another, it is a helper.
    if len(kinds) == 1:
        return kinds[0]
    if kinds:
        raise AppError(f"This file defines {' and '.join(kinds)}. Keep one (B4_E1008).", file)
    for kind, (_, expected) in _KINDS.items():
        if kind in names:
            raise AppError(f"`{kind}` must be {expected}, not {type(names[kind]).__name__}.", file)
    raise AppError(
        "This file must define `agent`, `graph`, `chain` or `workflow` (B4_E1007).", file
    )


def _described(memory: Memory) -> RouteMemory:
    identity = tuple(memory.identity) if memory.identity else None
    schema = memory.schema.model_json_schema()
    return RouteMemory(memory.kind, tuple(memory.scope), identity, schema)


def _memories_of(subagents: Iterable[LoadedRoute]) -> dict[str, RouteMemory]:
    routes = [each.route for each in subagents]
    deeper = {file: memory for route in routes for file, memory in route.subagent_memories.items()}
    return deeper | {route.entry_file: route.memory for route in routes if route.memory}


def _model_name(model: object) -> str:
    if isinstance(model, ScriptedModel):
        return "scripted"
    names = (model, getattr(model, "model_name", None), getattr(model, "model", None))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)
