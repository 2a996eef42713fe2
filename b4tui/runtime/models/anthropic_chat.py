"""`anthropic:` models, on any server. Only this file uses langchain-anthropic's private API."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessageChunk

from b4tui.runtime.models.model_internals import copy_as, watched_client


class MessagesChat(ChatAnthropic):
    """A `ChatAnthropic` that counts input tokens at `message_start`, where llama.cpp has them."""

    def _make_message_chunk_from_anthropic_event(
        self, event: Any, **kwargs: Any
    ) -> tuple[AIMessageChunk | None, Any]:
        chunk, block_start = super()._make_message_chunk_from_anthropic_event(event, **kwargs)
        if chunk is not None and event.type == "message_start" and (usage := event.message.usage):
            read = usage.cache_read_input_tokens or 0
            written = usage.cache_creation_input_tokens or 0
            total = (usage.input_tokens or 0) + read + written
            chunk.usage_metadata = {
                "input_tokens": total,
                "output_tokens": 0,
                "total_tokens": total,
                "input_token_details": {"cache_read": read, "cache_creation": written},
            }
        return chunk, block_start


def adopt(model: Any) -> MessagesChat:
    chat = copy_as(MessagesChat, model)
    if not (model.async_client or model.anthropic_proxy):
        chat._async_client = watched_client(chat, chat._async_client, import_module("anthropic"))
    return chat
