"""A LangChain `Embeddings`, with the methods of B4's embedder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings


@dataclass(frozen=True)
class Embedder:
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
