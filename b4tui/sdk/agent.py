"""The definition of an agent route."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from b4tui.sdk.scripted import ScriptedModel

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


@dataclass(frozen=True)
class Agent:
    """A model that calls the route's tools until it has an answer.

    Attributes:
        model: A LangChain model string such as `"openai:gpt-5-mini"`, a chat model instance,
            or a `ScriptedModel`.
        system_prompt: What the model is told first.
        approve: The tools that need a person's approval for each call.
        description: A line about the route, for the console. A parent chooses its subagent by it.
        suggestions: First messages that the console offers.
        approve_subagents: The subagents that need a person's approval for each task.
        workspace_tools: Which of the five workspace tools the agent has. By default a route has
            them all, and a subagent none.
    """

    model: str | ScriptedModel | BaseChatModel
    system_prompt: str = ""
    approve: Sequence[str] = ()
    description: str = ""
    suggestions: Sequence[str] = ()
    approve_subagents: Sequence[str] = ()
    workspace_tools: Sequence[str] | None = None

    def __post_init__(self) -> None:
        named = isinstance(self.model, str) and self.model.strip()
        if not (named or isinstance(self.model, ScriptedModel) or hasattr(self.model, "astream")):
            raise TypeError(
                'model must be a name such as "openai:gpt-5-mini", or a LangChain chat model, '
                f"not {self.model!r}"
            )
        for name in ("system_prompt", "description"):
            if not isinstance(getattr(self, name), str):
                raise TypeError(f"{name} must be a string")
        for name in ("approve", "suggestions", "approve_subagents", "workspace_tools"):
            items = getattr(self, name)
            if name == "workspace_tools" and items is None:
                continue
            if not isinstance(items, list | tuple) or not all(isinstance(i, str) for i in items):
                raise TypeError(f"{name} must be a list of strings, not {items!r}")
