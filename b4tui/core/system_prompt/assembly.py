"""The system prompt, as named parts in order. The runtime and its previews both build it here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from b4tui.core.app.folder import App
from b4tui.core.permissions.prompt_links import LinkCheck, markdown_only
from b4tui.core.system_prompt.prompt_files import PromptFile, agents_md, memory_md
from b4tui.core.text.json_text import JsonObject

PartName = Literal[
    "route", "planning", "agents_md", "memory_md", "memory_index", "skills", "subagents"
]
PART_TITLES: dict[PartName | Literal["tools"], str] = {
    "route": "The route's own prompt",
    "planning": "Planning",
    "agents_md": "AGENTS.md",
    "memory_md": "memory.md",
    "memory_index": "Memory index",
    "skills": "Skills",
    "subagents": "Subagents",
    "tools": "Tools",
}
"""In the order that B4 gives the parts."""

_PLANNING = (
    "When work takes several steps, keep its plan with writeTodos. Each call replaces the whole "
    "plan, so send every item. Set an item to in_progress as you start it, and to completed once "
    "it is done."
)
_SKILLS = (
    "Each skill below holds instructions for one kind of work. Before you do such work, get them "
    "with the readSkill tool."
)
_SUBAGENTS = (
    "You can hand work to these agents with the task tool. Each sees only the input that you "
    "write for it, and you get back only its final answer."
)


@dataclass(frozen=True)
class PromptPart:
    name: PartName
    text: str
    """The text, which is empty if the part has nothing to say."""
    file: PromptFile | None = None
    """The file that is read again for each model call, if the part is one."""


@dataclass(frozen=True)
class PromptRecipe:
    """All that an agent's code decides of its prompt. With this, the rest needs no app code."""

    route_prompt: str
    route_folder: str
    agents_md_writable: bool = True
    plan: list[JsonObject] | None = None
    """The items that a thread's plan starts with. None if the agent does not plan."""
    subagents: dict[str, str] = field(default_factory=dict)
    skills: dict[str, str] = field(default_factory=dict)
    """The description of each skill, by name, as in `subagents`."""

    def parts(
        self,
        app: App,
        *,
        todos: Sequence[JsonObject] | None = None,
        memory_index: str = "",
        link_check: LinkCheck = markdown_only,
    ) -> list[PromptPart]:
        """Every part, empty ones too, for a thread with these `todos`. Reads the disk.

        What changes least comes first, so that a provider's cache of the start stays valid.
        """
        notes = agents_md(app, writable=self.agents_md_writable)
        background = memory_md(Path(self.route_folder))
        return [
            PromptPart("route", self.route_prompt),
            PromptPart("subagents", _listing("# Subagents", _SUBAGENTS, self.subagents)),
            PromptPart("skills", _listing("# Skills", _SKILLS, self.skills)),
            PromptPart("memory_md", background.fragment(link_check), background),
            PromptPart("agents_md", notes.fragment(link_check), notes),
            PromptPart("memory_index", memory_index),
            PromptPart("planning", self._planning(todos)),
        ]

    def _planning(self, todos: Sequence[JsonObject] | None) -> str:
        if self.plan is None:
            return ""
        items = self.plan if todos is None else todos
        plan = "".join(f"\n- [{item['status']}] {item['content']}" for item in items)
        return f"# Planning\n\n{_PLANNING}\n\nCurrent plan:{plan or ' (empty)'}"


def _listing(heading: str, advice: str, descriptions: dict[str, str]) -> str:
    lines = (f"- **{name}**: {text}".removesuffix(": ") for name, text in descriptions.items())
    listing = "\n".join(lines)
    return listing and f"{heading}\n\n{advice}\n\n{listing}"


def system_prompt(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))
