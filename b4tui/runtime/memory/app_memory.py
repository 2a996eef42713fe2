"""An app's memory store, with the settings and the embedder of its config."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from b4tui.core.app.folder import App
from b4tui.core.config import Config
from b4tui.core.memory.namespaces import namespace_for, workspace_name
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import MemoryStore
from b4tui.runtime.auth.caller import current_caller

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
    def __init__(self, app: App, config: Config, *, per_user: bool = False) -> None:
        block = config.memory
        self.app = app
        self.settings = Settings.from_json(config.to_json()["memory"])
        self.store: MemoryStore = (
            SqliteMemoryStore(app, self.settings) if block.store is None else block.store
        )
        self._resolve_scope = block.resolve_scope
        self._resolves_principal = takes_principal(block.resolve_scope)
        self._per_user = per_user
        self._embedder = Embedder(block.vector.embedder) if block.vector else None

    def namespace(self, scope: Collection[str], route: str) -> str:
        """The namespace of the current run, for a route that declares `scope`. Blocks."""
        principal, resolve = current_caller().principal, self._resolve_scope
        caller = {"user": principal and principal.id}
        asked = {"principal": principal} if self._resolves_principal else {}
        given = (resolve and resolve(route_path=route, app_root=self.app.root, **asked)) or {}
        values = {"workspace": workspace_name(self.app), "route": route, **caller, **given}
        if self._per_user:
            scope = {*scope, "user"}
            if not (asked and principal):  # Its `user` could only have come from the client.
                values |= caller
        return namespace_for(scope, {name: str(value or "") for name, value in values.items()})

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


def takes_principal(function: Any) -> bool:
    with suppress(TypeError, ValueError):  # It is None, or a built-in with no signature.
        return "principal" in inspect.signature(function).parameters
    return False
