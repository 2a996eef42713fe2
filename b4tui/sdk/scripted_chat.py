"""The LangChain side of `ScriptedModel`, apart so that importing the SDK stays quick."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGenerationChunk, ChatResult


class ScriptedChatModel(BaseChatModel):
    """A chat model that streams the pieces of a scripted reply, and counts each as a token."""

    pieces: Callable[[list[BaseMessage]], Iterator[dict[str, Any]]]
    tokens_per_second: float | None = None

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(_chunks(messages, self.pieces(messages)))

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        pieces = await asyncio.to_thread(self.pieces, messages)
        interval = 1 / self.tokens_per_second if self.tokens_per_second else 0
        started = time.monotonic()
        for count, chunk in enumerate(_chunks(messages, pieces)):
            await asyncio.sleep(max(0, started + count * interval - time.monotonic()))
            yield chunk


def _chunks(
    messages: list[BaseMessage], pieces: Iterator[dict[str, Any]]
) -> Iterator[ChatGenerationChunk]:
    written = 0
    for piece in pieces:
        written += 1
        yield ChatGenerationChunk(message=AIMessageChunk(**piece))
    read = sum(len(message.text.split()) for message in messages)
    usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
    metadata = {"model_name": "scripted"}
    yield ChatGenerationChunk(
        message=AIMessageChunk(content="", usage_metadata=usage, response_metadata=metadata)
    )
