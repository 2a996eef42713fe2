"""`ollama:` models, through Ollama's own API."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any

from langchain_ollama import ChatOllama


class NativeOllamaChat(ChatOllama):
    """Keeps a model's thinking, and its calls' arguments as it wrote them."""

    reasoning: bool | str | None = True

    async def _acreate_chat_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        # ChatOllama keeps thinking only if it asks for it, which a model that has none refuses.
        kwargs["reasoning"] = None
        part: Any
        async for part in super()._acreate_chat_stream(*args, **kwargs):
            for call in part.message.tool_calls or ():
                # In an object, it would parse each string that looks like JSON, such as a file's.
                call.function.arguments = json.dumps(call.function.arguments)
            yield part
