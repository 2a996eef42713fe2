"""A model whose replies come from a function, for demos and tests."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage

_TOKEN = re.compile(r"\s*\S+|\s+")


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
    """A model that follows a script. Tools, prompts and storage stay real.

    Attributes:
        script: Gets what a model would get, system message first, and returns the reply.
            A text stands for `Reply(text)`.
        tokens_per_second: The pace of the stream. `None` is as fast as possible.
    """

    script: Callable[[list[BaseMessage]], Reply | str]
    tokens_per_second: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.script):
            raise TypeError("script must be a function from a list of messages to a Reply")
        if self.tokens_per_second is not None and self.tokens_per_second <= 0:
            raise ValueError("tokens_per_second must be above 0, or None")

    def chat_model(self) -> BaseChatModel:
        """This script as a streaming LangChain model, which a `graph` route can use too."""
        from b4tui.sdk.scripted_chat import ScriptedChatModel

        return ScriptedChatModel(pieces=self._run, tokens_per_second=self.tokens_per_second)

    def _run(self, messages: list[BaseMessage]) -> Iterator[dict[str, Any]]:
        reply = self.script(messages)
        if not isinstance(reply, Reply | str):
            raise TypeError(f"a script must return a Reply or a str, not {type(reply).__name__}")
        return _pieces(Reply(reply) if isinstance(reply, str) else reply)


def _pieces(reply: Reply) -> Iterator[dict[str, Any]]:
    """The fields of each chunk of a reply: one for a word, and one for a tool call."""
    for token in _TOKEN.findall(reply.reasoning):
        yield {"content": "", "additional_kwargs": {"reasoning_content": token}}
    for token in _TOKEN.findall(reply.text):
        yield {"content": token}
    for index, call in enumerate(reply.tool_calls):
        piece = {"name": call.name, "args": json.dumps(dict(call.args)), "index": index}
        yield {"content": "", "tool_call_chunks": [piece | {"id": f"call_{os.urandom(6).hex()}"}]}
