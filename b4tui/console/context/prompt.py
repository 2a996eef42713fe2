"""A route's system prompt as a new thread would get it, part by part."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from b4tui.console.context.files import notes_are_writable
from b4tui.console.memory.origins import origin_of
from b4tui.console.stores import Stores
from b4tui.core.clock import now_iso
from b4tui.core.description import AppDescription, value_at
from b4tui.core.errors import B4Error
from b4tui.core.memory.namespaces import UnscopedError, namespace_for, route_dimension
from b4tui.core.memory.recall import index_records, index_text
from b4tui.core.memory.settings import Settings
from b4tui.core.plans import PLAN_FILE, parse_plan
from b4tui.core.routes import Route
from b4tui.core.system_prompt import PartName, PromptRecipe
from b4tui.core.tokens import estimate_tokens

TITLES: dict[PartName, str] = {
    "route": "The route's own prompt",
    "planning": "Planning",
    "agents_md": "AGENTS.md",
    "memory_md": "memory.md",
    "memory_index": "Memory index",
    "subagents": "Subagents",
}
"""In the order that B4 gives the parts."""
CERTAINTIES = {
    "exact": "This is what the model gets.",
    "reconstructed": "The content is the app's. B4 words the instructions around it differently.",
    "unknown": "This depends on the run: memory.resolveScope chooses its namespace.",
}


@dataclass(frozen=True)
class Part:
    name: PartName
    text: str
    certainty: str

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


def prompt_parts(stores: Stores, description: AppDescription, route: Route) -> list[Part]:
    """In order, empty ones too. Blocks."""
    if route.kind != "agent":
        raise B4Error(f"{route.id} is a {route.kind}. Only an agent has a system prompt.")
    index = _index(stores, description, route)
    parts = (route.recipe or _as_b4_would(description, route)).parts(
        stores.app, memory_index=index or ""
    )
    if route.recipe is None:
        parts.sort(key=lambda part: list(TITLES).index(part.name))

    def certainty(name: PartName, text: str) -> str:
        if name == "memory_index" and index is None:
            return "unknown"
        return "exact" if route.recipe or name == "route" or not text else "reconstructed"

    return [Part(part.name, part.text, certainty(part.name, part.text)) for part in parts]


def _as_b4_would(description: AppDescription, route: Route) -> PromptRecipe:
    folder = Path(route.entry_file).parent
    plan = folder / PLAN_FILE
    about = {other.id: other.description for other in description.routes}
    return PromptRecipe(
        route.system_prompt,
        str(folder),
        notes_are_writable(description),
        parse_plan(plan.read_text("utf-8-sig", "replace")) if plan.is_file() else None,
        {name: about.get(f"{route.id}/subagents/{name}", "") for name in route.subagents},
    )


def _index(stores: Stores, description: AppDescription, route: Route) -> str | None:
    """None if there is no telling."""
    if route.memory is None:
        return ""
    if value_at(description.config, "memory", "resolveScope"):
        return None
    values = {"workspace": stores.app.name, "route": route_dimension(route.entry_file)}
    try:
        namespace = namespace_for(route.memory.scope, values)
    except UnscopedError:
        return ""
    settings = Settings.from_json(stores.reading().memory)
    store = origin_of(stores, settings).store
    return index_text(index_records(store, namespace, settings.index_max_entries, now_iso()))
