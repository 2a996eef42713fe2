"""An app's memory store, with the settings and the embedder of its config."""

from __future__ import annotations

import logging

from b4tui.core.app.folder import App
from b4tui.core.config import Config
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import MemoryStore
from b4tui.runtime.memory.embedder import Embedder

logger = logging.getLogger(__name__)


class AppMemory:
    def __init__(self, app: App, config: Config) -> None:
        block = config.memory
        self.app = app
        self.settings = Settings.from_json(config.to_json()["memory"])
        self.store: MemoryStore = (
            SqliteMemoryStore(app, self.settings) if block.store is None else block.store
        )
        self.resolve_scope = block.resolve_scope
        self._embedder = Embedder(block.vector.embedder) if block.vector else None

    def embed(self, text: str, *, query: bool = False) -> Embedding | None:
        """A text's embedding, or None if the embedder fails: keywords still find it. Blocks."""
        if (embedder := self._embedder) is None or not text.strip():
            return None
        try:
            vector = embedder.embed_query(text) if query else embedder.embed([text])[0]
            return Embedding.of(vector, embedder.id)
        except Exception:
            logger.exception("The embedder failed, so only keywords are used")
            return None
