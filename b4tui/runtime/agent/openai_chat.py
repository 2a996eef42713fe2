"""`openai:` models, on OpenAI itself or on a compatible server."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import urlsplit

import openai
import openai.resources.chat  # Imported ahead of time, or the first reply would wait for it.
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI

from b4tui.core.errors import B4Error
from b4tui.core.providers import is_loopback


class _CompatibleChat(ChatOpenAI):
    """Keeps the reasoning that Ollama, vLLM and llama.cpp stream, which ChatOpenAI drops."""

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], *args: Any, **kwargs: Any
    ) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(chunk, *args, **kwargs)
        if generation is not None and chunk.get("choices"):
            delta = chunk["choices"][0]["delta"]
            reasoning = delta.get("reasoning_content") or delta.get("reasoning")
            if isinstance(reasoning, str):
                generation.message.additional_kwargs["reasoning_content"] = reasoning
        return generation


def openai_model(name: str, **options: Any) -> ChatOpenAI:
    url = os.environ.get("OPENAI_BASE_URL", "").strip()
    if not url:
        # The client would take a blank OPENAI_BASE_URL for an address.
        os.environ.pop("OPENAI_BASE_URL", None)
        return ChatOpenAI(model=name, stream_usage=True, **options)
    if urlsplit(url).scheme not in ("http", "https"):
        raise B4Error("OPENAI_BASE_URL must be a URL, such as http://localhost:11434/v1.")
    if is_loopback(url):
        options |= {
            "api_key": os.environ.get("OPENAI_API_KEY") or "unused",
            "openai_proxy": None,
            "http_client": openai.DefaultHttpxClient(trust_env=False),
            "http_async_client": openai.DefaultAsyncHttpxClient(trust_env=False),
        }
    return _CompatibleChat(
        model=name, base_url=url, use_responses_api=False, stream_usage=True, **options
    )
