"""The LangChain side of `ScriptedModel`."""

from __future__ import annotations

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from b4tui.sdk.scripted import Reply

_TOKEN = re.compile(r"\s*\S+|\s+")


class ScriptedChatModel(BaseChatModel):
    """Streams a script's reply a word at a time, and counts each word as a token."""

    script: Callable[..., Reply]
    tokens_per_second: float | None = None

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(_chunks(messages, self.script(messages)))

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        reply = await asyncio.to_thread(self.script, messages)
        interval = 1 / self.tokens_per_second if self.tokens_per_second else 0
        started = time.monotonic()
        for count, chunk in enumerate(_chunks(messages, reply)):
            await asyncio.sleep(max(0, started + count * interval - time.monotonic()))
            yield chunk


def _chunks(messages: list[BaseMessage], reply: Reply) -> Iterator[ChatGenerationChunk]:
    if not isinstance(reply, Reply):
        raise TypeError(f"a script must return a Reply, not {type(reply).__name__}")
    written = 0
    for piece in _pieces(reply):
        written += 1
        yield ChatGenerationChunk(message=piece)
    read = sum(len(message.text.split()) for message in messages)
    usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
    metadata = {"model_name": "scripted"}
    yield ChatGenerationChunk(
        message=AIMessageChunk(content="", usage_metadata=usage, response_metadata=metadata)
    )


def _pieces(reply: Reply) -> Iterator[AIMessageChunk]:
    for token in _TOKEN.findall(reply.reasoning):
        yield AIMessageChunk(content="", additional_kwargs={"reasoning_content": token})
    for token in _TOKEN.findall(reply.text):
        yield AIMessageChunk(content=token)
    for index, call in enumerate(reply.tool_calls):
        piece = tool_call_chunk(
            name=call.name,
            args=json.dumps(dict(call.args)),
            id=f"call_{secrets.token_hex(6)}",
            index=index,
        )
        yield AIMessageChunk(content="", tool_call_chunks=[piece])
