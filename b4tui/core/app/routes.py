"""Routes, their keys and their dynamic segments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.system_prompt.assembly import PartName, PromptRecipe
from b4tui.core.system_prompt.prompt_files import PromptFile, agents_md, memory_md
from b4tui.core.text.json_text import JsonObject

SegmentKind = Literal["static", "dynamic", "catchall", "optional-catchall"]

_BRACKETS: tuple[tuple[str, str, SegmentKind], ...] = (
    ("[[...", "]]", "optional-catchall"),
    ("[...", "]", "catchall"),
    ("[", "]", "dynamic"),
)


@dataclass(frozen=True)
class Segment:
    raw: str
    kind: SegmentKind = "static"
    name: str = ""

    @classmethod
    def parse(cls, raw: str) -> Segment:
        for opening, closing, kind in _BRACKETS:
            if raw.startswith(opening) and raw.endswith(closing):
                return cls(raw, kind, raw[len(opening) : -len(closing)])
        return cls(raw)

    def to_json(self) -> JsonObject:
        return {"kind": self.kind, **({"name": self.name} if self.name else {}), "raw": self.raw}


@dataclass(frozen=True)
class RouteTool:
    """A tool that a route's model gets."""

    name: str
    description: str = ""
    needs_approval: bool = False
    parameters: JsonObject | None = field(default=None, hash=False)
    """A JSON Schema. None in a Node app for a tool of its own, whose schema B4 derives."""
    built_in: bool = False


@dataclass(frozen=True)
class RouteMemory:
    """A route's `memory.py` or `memory.ts`."""

    kind: str
    scope: tuple[str, ...]
    identity: tuple[str, ...] | None = None
    """The fields that identify a memory, or None for the default."""
    schema: JsonObject | None = field(default=None, hash=False)
    """A JSON Schema, where the definition's schema can give one."""

    @classmethod
    def from_json(cls, data: JsonObject) -> RouteMemory:
        identity = None if data.get("identity") is None else tuple(data["identity"])
        return cls(data["kind"], tuple(data["scope"]), identity, data.get("schema"))


@dataclass(frozen=True)
class GraphEdge:
    source: str
    target: str
    conditional: bool = False
    label: str = ""
    """The router's value that leads along a conditional edge, if it is not the target's name."""


@dataclass(frozen=True)
class RouteGraph:
    """What a `graph` or `chain` route takes, and the shape of its graph."""

    chat: bool = False
    """Its input has `messages`."""
    input_schema: JsonObject | None = field(default=None, hash=False)
    context_schema: JsonObject | None = field(default=None, hash=False)
    """Each is a JSON Schema, or None if there is none or its types cannot give one."""
    nodes: tuple[str, ...] = ()
    """By name, from `__start__` to `__end__`. A subgraph is one node, and a chain has none."""
    edges: tuple[GraphEdge, ...] = ()

    @classmethod
    def from_json(cls, data: JsonObject) -> RouteGraph:
        edges = tuple(GraphEdge(**edge) for edge in data["edges"])
        nested: JsonObject = {"nodes": tuple(data["nodes"]), "edges": edges}
        return cls(**data | nested)


@dataclass(frozen=True)
class Route:
    """A route. Over the bare wire only `id` and `kind` are known."""

    id: str
    kind: str = "agent"
    entry_file: str = ""
    model: str = ""
    scripted: bool = False
    description: str = ""
    suggestions: tuple[str, ...] = ()
    system_prompt: str = ""
    tools: tuple[RouteTool, ...] = ()
    subagents: tuple[str, ...] = ()
    memory: RouteMemory | None = None
    recipe: PromptRecipe | None = field(default=None, hash=False)
    """How the Python runtime builds an agent's system prompt."""
    subagent_descriptions: dict[str, str] = field(default_factory=dict, hash=False)
    """The descriptions of a Node route's subagents, by name."""
    b4_sections: dict[PartName, str] = field(default_factory=dict, hash=False)
    """The prompt's parts as a Node app's B4 words them. One whose content can change while the app
    runs stops where that content starts."""
    subagent_memories: dict[str, RouteMemory] = field(default_factory=dict, hash=False)
    """The memories of its subagents at any depth, by each one's entry file."""
    graph: RouteGraph | None = None
    """Of a Python app's `graph` and `chain` routes."""
    fault: str = ""
    """Why it does not load, with the file and line. Its `kind` may then be a guess."""

    @classmethod
    def from_json(cls, data: JsonObject) -> Route:
        """The inverse of `asdict`."""
        nested: JsonObject = {
            "suggestions": tuple(data.get("suggestions", ())),
            "tools": tuple(RouteTool(**tool) for tool in data.get("tools", ())),
            "subagents": tuple(data.get("subagents", ())),
            "memory": RouteMemory.from_json(data["memory"]) if data.get("memory") else None,
            "recipe": PromptRecipe(**data["recipe"]) if data.get("recipe") else None,
            "subagent_memories": {
                file: RouteMemory.from_json(memory)
                for file, memory in data.get("subagent_memories", {}).items()
            },
            "graph": RouteGraph.from_json(data["graph"]) if data.get("graph") else None,
        }
        return cls(**data | nested)

    @classmethod
    def parse(cls, text: str) -> Route:
        """Read `/chat` or `/chat#agent`."""
        route_id, _, kind = text.strip().partition("#")
        return cls("/" + route_id.strip("/"), kind or "agent")

    @property
    def key(self) -> str:
        return f"{self.id}#{self.kind}"

    @property
    def refusal(self) -> str:
        """The error message for a run of this route, if it has a fault."""
        return f"{self.id} does not load. {self.fault}"

    def has_unread_memory(self) -> bool:
        """Whether its fault hides a memory definition, its own or a subagent's. Blocks."""
        is_hidden = self.fault and self.kind == "agent"
        if not is_hidden or self.memory or self.subagent_memories:
            return False
        return has_memory_file(Path(self.entry_file).parent)

    @property
    def segments(self) -> list[Segment]:
        return [Segment.parse(raw) for raw in self.id.split("/") if raw]

    @property
    def dynamic_segments(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind != "static"]

    @property
    def param_names(self) -> list[str]:
        return [segment.name for segment in self.dynamic_segments]

    def params_in(self, given: object) -> JsonObject:
        """The values that an input gives to the dynamic segments."""
        values = given if isinstance(given, dict) else {}
        return {name: values[name] for name in self.param_names if name in values}


def has_memory_file(folder: Path) -> bool:
    """Whether a route's folder has a `memory.py`, its own or a subagent's. Blocks."""
    return (folder / "memory.py").exists() or any(folder.glob("subagents/**/memory.py"))


def find_route(routes: Sequence[Route], text: str) -> Route:
    """The route that `/chat`, `/chat#agent` or, as in B4, its entry file names."""
    wanted = Route.parse(text)
    for route in routes:
        if route.id == wanted.id and ("#" not in text or route.kind == wanted.kind or route.fault):
            return route
        if Path(text).suffix and route.entry_file.endswith(f"/{Path(text)}".replace("//", "/")):
            return route
    known = ", ".join(route.key for route in routes) or "none"
    raise B4Error(f"This app has no route {text}. Its routes: {known}.")


def prompt_files(app: App, routes: Iterable[Route]) -> list[PromptFile]:
    """AGENTS.md, then the memory.md of each agent route, whether or not they exist."""
    folders = (Path(route.entry_file).parent for route in routes if route.kind == "agent")
    return [agents_md(app, writable=True), *map(memory_md, folders)]
