"""`anthropic:` models, on Anthropic itself or on a compatible server."""

from __future__ import annotations

from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessageChunk


class MessagesChat(ChatAnthropic):
    """Counts the input tokens of `message_start`, which llama.cpp reports nowhere else."""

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
