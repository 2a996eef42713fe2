"""The model of `consolidate` and `reflect`, which the bridge calls with the app's keys."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from b4tui.core.app.description import value_at
from b4tui.core.config import parse_config
from b4tui.core.models.providers import split_model


@dataclass(frozen=True)
class Distiller:
    config: Any
    """The config as the app wrote it."""
    env_file: Path

    async def complete(
        self, model: str | None, provider: str | None, system: str, text: str
    ) -> str:
        # Only these two commands pay for importing LangChain in the bridge.
        from b4tui.runtime.models.chat_models import chat_model
        from b4tui.runtime.models.reply import whole_text

        block = value_at(self.config, "memory", "distill") or {}
        settings = parse_config({"memory": {"distill": block}}).memory.distill
        model = model or settings.model
        provider = provider or settings.provider or split_model(model)[0] or "openai"
        name = model.removeprefix(f"{provider}:")
        retries = settings.retry.max_attempts - 1
        chat = chat_model(f"{provider}:{name}", self.env_file, max_retries=retries)
        return await whole_text(chat, [("system", system), ("human", text)], self.env_file)
