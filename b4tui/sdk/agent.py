"""The definition of an agent route."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from b4tui.sdk.scripted import ScriptedModel

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.tools import BaseTool
    from pydantic import BaseModel

_NAME_LISTS = (
    "approve",
    "approve_every_time",
    "suggestions",
    "approve_subagents",
    "workspace_tools",
)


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
        tools: More tools, as functions or LangChain tools.
        mcp_servers: MCP servers by name, each with `command`, `args` and `env`, or with `url` and
            `headers`.
        response_format: The pydantic model that each final answer must fit.
        approve_every_time: The tools that ask before each call, whatever an allow rule says.
        constrain: For a tool's name, a function of a call's arguments, sync or async. `True` lets
            the call go on, a text denies it, and `{"approve": True, "reason": "…"}` asks a person.
    """

    model: str | ScriptedModel | BaseChatModel
    system_prompt: str = ""
    approve: Sequence[str] = ()
    description: str = ""
    suggestions: Sequence[str] = ()
    approve_subagents: Sequence[str] = ()
    workspace_tools: Sequence[str] | None = None
    _: KW_ONLY
    tools: Sequence[Callable[..., Any] | BaseTool] = ()
    mcp_servers: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict, repr=False, hash=False
    )
    response_format: type[BaseModel] | None = None
    approve_every_time: Sequence[str] = ()
    constrain: Mapping[str, Callable[[dict[str, Any]], object]] = field(
        default_factory=dict, hash=False
    )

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
        for name in _NAME_LISTS:
            items = getattr(self, name)
            if name == "workspace_tools" and items is None:
                continue
            if not isinstance(items, list | tuple) or not all(isinstance(i, str) for i in items):
                raise TypeError(f"{name} must be a list of strings, not {items!r}")
        self._check_additions()

    def _check_additions(self) -> None:
        if not isinstance(self.tools, list | tuple):
            raise TypeError("tools must be a list of functions or LangChain tools")
        if not _maps_names(self.mcp_servers, lambda server: isinstance(server, Mapping)):
            raise TypeError("mcp_servers must be a dict from each server's name to its settings")
        if not _maps_names(self.constrain, callable):
            raise TypeError("constrain must be a dict from a tool's name to a function")
        answer = self.response_format
        if not (answer is None or (isinstance(answer, type) and hasattr(answer, "model_fields"))):
            raise TypeError(f"response_format must be a pydantic model class, not {answer!r}")


def _maps_names(given: object, fits: Callable[[Any], bool]) -> bool:
    return isinstance(given, Mapping) and all(
        isinstance(name, str) and fits(value) for name, value in given.items()
    )
