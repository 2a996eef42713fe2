"""An app's memory store, with the settings and the embedder of its config."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from b4tui.core.app.folder import App
from b4tui.core.config import Config
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import MemoryStore

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embedder:
    """A LangChain `Embeddings`, with the methods of B4's embedder."""

    embeddings: Embeddings

    @property
    def id(self) -> str:
        """The embedder's name. Vectors are compared only with those of the same name."""
        names = (getattr(self.embeddings, key, None) for key in ("model", "model_name", "model_id"))
        return next((n for n in names if isinstance(n, str)), type(self.embeddings).__name__)

    def embed(self, texts: list[str]) -> list[list[float]]:
        return self.embeddings.embed_documents(texts)

    def embed_query(self, text: str) -> list[float]:
        return self.embeddings.embed_query(text)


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
