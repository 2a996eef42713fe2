"""What a new thread's model is given: the system prompt, part by part, and the tools."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from b4tui.console.context.files_model import notes_are_writable
from b4tui.console.memory.record_sources import origin_of
from b4tui.console.rules.rule_service import link_refusal
from b4tui.console.stores import Stores
from b4tui.core.app.description import AppDescription, value_at
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.agent_tools.recall import index_records, index_text
from b4tui.core.memory.namespaces import (
    UnscopedError,
    namespace_for,
    route_dimension,
    workspace_name,
)
from b4tui.core.memory.settings import Settings
from b4tui.core.models.token_count import estimate_tokens
from b4tui.core.system_prompt.assembly import PART_TITLES, PartName, PromptRecipe
from b4tui.core.system_prompt.plans import PLAN_FILE, parse_plan
from b4tui.core.system_prompt.skills import skill_descriptions, skill_paths
from b4tui.core.text.json_text import JsonObject

CERTAINTIES = {
    "exact": "This is what the model gets.",
    "reconstructed": "The content is the app's. B4 words the instructions around it differently.",
    "unknown": "This depends on the run: its user or memory.resolveScope chooses its namespace.",
    "sandboxed": "A thread whose sandbox has an AGENTS.md gets that file in place of the app's.",
    "incomplete": "Some schemas are missing. B4 derives them from the tools' types when it starts.",
}
_SCHEMA_DIALECT = "https://json-schema.org/draft/2020-12/schema"
# Where the content starts in our wording of each part that can change while the app runs.
_CONTENT_AFTER = {"agents_md": "\n\n---\n\n", "memory_md": "\n\n---\n\n", "memory_index": "\n- "}


@dataclass(frozen=True)
class PreviewPart:
    name: PartName | Literal["tools"]
    text: str
    certainty: str
    tools: tuple[JsonObject, ...] = ()

    @cached_property
    def tokens(self) -> int:
        return sum(map(tool_tokens, self.tools)) if self.tools else estimate_tokens(self.text)


def prompt_parts(stores: Stores, description: AppDescription, route: Route) -> list[PreviewPart]:
    """The parts of the system prompt in order, empty ones too. Blocks."""
    if route.kind != "agent":
        raise B4Error(f"{route.id} is a {route.kind}. Only an agent has a system prompt.")
    index = _index(stores, description, route)
    parts = (route.recipe or _as_b4_would(description, route)).parts(
        stores.app, memory_index=index or "", link_check=partial(link_refusal, stores)
    )
    if route.recipe is None:
        parts.sort(key=lambda part: list(PART_TITLES).index(part.name))

    def described(name: PartName, text: str) -> PreviewPart:
        if name == "memory_index" and index is None:
            return PreviewPart(name, text, "unknown")
        if name == "agents_md" and description.confinement.sandbox:
            return PreviewPart(name, text, "sandboxed")
        if name in route.b4_sections:
            return PreviewPart(name, _as_b4_words_it(name, text, route.b4_sections[name]), "exact")
        exact = route.recipe or name == "route" or not text
        return PreviewPart(name, text, "exact" if exact else "reconstructed")

    return [described(part.name, part.text) for part in parts]


def tools_part(app: App, route: Route) -> PreviewPart:
    """The tools as one more part, since they too take tokens of each request."""
    definitions = _tool_definitions(app, route)
    known = all(definition["parameters"] is not None for definition in definitions)
    text = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in definitions)
    return PreviewPart("tools", text, "exact" if known else "incomplete", tuple(definitions))


def tool_tokens(definition: JsonObject) -> int:
    return estimate_tokens(json.dumps(definition, separators=(",", ":"), ensure_ascii=False))


def _tool_definitions(app: App, route: Route) -> list[JsonObject]:
    """Each tool's name, description and, if it is known, schema. Blocks."""
    generated = _generated_tools(app, route) if app.traits.run_by_b4 else {}

    def derived(name: str) -> JsonObject | None:
        schema = value_at(generated, name, "parameters")
        return {"$schema": _SCHEMA_DIALECT, **schema} if isinstance(schema, dict) else None

    return [
        {
            "name": tool.name,
            "description": tool.description,
            "parameters": derived(tool.name) if tool.parameters is None else tool.parameters,
        }
        for tool in route.tools
    ]


def _generated_tools(app: App, route: Route) -> object:
    """What B4 last made of the tools' TypeScript types."""
    slug = re.sub(r"[\[\]]", "", route.id.removeprefix("/").replace("/", "-")) or "index"
    try:
        return json.loads((app.state_dir / "routes" / slug / "tools.json").read_bytes())
    except (OSError, ValueError):
        return {}


def _as_b4_words_it(name: PartName, ours: str, section: str) -> str:
    if name not in _CONTENT_AFTER:
        return section
    return ours and section and section + ours.partition(_CONTENT_AFTER[name])[2]


def _as_b4_would(description: AppDescription, route: Route) -> PromptRecipe:
    folder = Path(route.entry_file).parent
    plan = folder / PLAN_FILE
    return PromptRecipe(
        route.system_prompt,
        str(folder),
        notes_are_writable(description),
        parse_plan(plan.read_text("utf-8-sig", "replace")) if plan.is_file() else None,
        route.subagent_descriptions,
        skill_descriptions(skill_paths(folder)),
    )


def _index(stores: Stores, description: AppDescription, route: Route) -> str | None:
    """The index of memories that the prompt would hold, or None if it cannot be known."""
    if route.memory is None:
        return ""
    if stores.app.has_users() or value_at(description.config, "memory", "resolveScope"):
        return None
    values = {"workspace": workspace_name(stores.app), "route": route_dimension(route.entry_file)}
    try:
        namespace = namespace_for(route.memory.scope, values)
    except UnscopedError:
        return ""
    settings = Settings.from_json(stores.summary().memory)
    store = origin_of(stores, settings).store
    return index_text(index_records(store, namespace, settings.index_max_entries, now_iso()))
