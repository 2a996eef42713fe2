"""`ollama:` models. Only this file uses the private APIs of langchain-ollama and ollama."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, Self

from langchain_ollama import ChatOllama
from pydantic import model_validator

from b4tui.core.models.providers import is_loopback
from b4tui.runtime.models.traffic import watch_client


class NativeOllamaChat(ChatOllama):
    """A `ChatOllama` that keeps a model's thinking, and its calls' arguments as written."""

    @model_validator(mode="after")
    def _report_overflow(self) -> Self:
        """Add `truncate: false`, which the client lacks, or Ollama drops old messages."""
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


def adopt(model: Any) -> NativeOllamaChat:
    fields = {name: getattr(model, name) for name in model.model_fields_set}
    if is_loopback(str(model._async_client._client.base_url)):
        fields["client_kwargs"] = {"trust_env": False, **(model.client_kwargs or {})}
    fields["validate_model_on_init"] = False
    chat = NativeOllamaChat(**fields)
    watch_client(chat._async_client._client)
    return chat


def _untruncated(request: Any, *args: Any, **kwargs: Any) -> Any:
    return request(*args, **kwargs | {"json": kwargs["json"] | {"truncate": False}})
