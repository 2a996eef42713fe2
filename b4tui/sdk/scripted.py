"""A model whose replies come from a function, for demos and tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """One model call's output, streamed in this order: reasoning, text, tool calls."""

    text: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()


@dataclass(frozen=True)
class ScriptedModel:
    """Stands where a model would. Tools, prompts and storage stay real.

    Attributes:
        script: Gets what a model would get, system message first, and returns the reply.
        tokens_per_second: The pace of the stream. `None` is as fast as possible.
    """

    script: Callable[[list[BaseMessage]], Reply]
    tokens_per_second: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.script):
            raise TypeError("script must be a function from a list of messages to a Reply")
        if self.tokens_per_second is not None and self.tokens_per_second <= 0:
            raise ValueError("tokens_per_second must be above 0, or None")

    def chat_model(self) -> BaseChatModel:
        """This script as a streaming LangChain model, which a `graph` route can use too."""
        from b4tui.sdk.scripted_chat import ScriptedChatModel

        return ScriptedChatModel(script=self.script, tokens_per_second=self.tokens_per_second)
