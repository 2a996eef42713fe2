"""`ollama:` models, through Ollama's own API."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, Self

from langchain_ollama import ChatOllama
from pydantic import model_validator


class NativeOllamaChat(ChatOllama):
    """Keeps a model's thinking, and its calls' arguments as it wrote them."""

    @model_validator(mode="after")
    def _report_overflow(self) -> Self:
        """Ollama drops the oldest messages in silence, unless told not to. Its client cannot."""
        client: Any = self._async_client
        client._request = partial(_untruncated, client._request)
        return self

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        # ChatOllama keeps thinking only if it asks for it, which a model that has none refuses.
        kwargs["reasoning"] = True
        async for chunk in super()._astream(*args, **kwargs):
            yield chunk

    async def _acreate_chat_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        kwargs["reasoning"] = self.reasoning
        part: Any
        async for part in super()._acreate_chat_stream(*args, **kwargs):
            for call in part.message.tool_calls or ():
                # In an object, it would parse each string that looks like JSON, such as a file's.
                call.function.arguments = json.dumps(call.function.arguments)
            yield part


def _untruncated(request: Any, *args: Any, **kwargs: Any) -> Any:
    return request(*args, **kwargs | {"json": kwargs["json"] | {"truncate": False}})
