"""The library of an app as its config now stands."""

from __future__ import annotations

from b4tui.console.memory.memory_change_log import MemoryChangeLog
from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.memory.record_sources import origin_of
from b4tui.console.stores import Stores
from b4tui.core.app.summary import AppSummary
from b4tui.core.errors import B4Error
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.namespaces import workspace_name
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.settings import Settings
from b4tui.core.storage.journal_file import JournalFile


class Opener:
    def __init__(self, stores: Stores, journal: JournalFile) -> None:
        self._stores = stores
        self._journal = journal
        self._opened: tuple[AppSummary, MemoryService] | None = None

    def memory_service(self) -> MemoryService:
        """The same one until the config changes. It blocks."""
        reading = self._stores.reading()
        if self._opened is None or self._opened[0] != reading:
            settings = Settings.from_json(reading.memory)
            memory_service = MemoryService(
                origin_of(self._stores, settings),
                MemoryChangeLog(self._journal),
                settings,
                Definitions(reading.routes, workspace_name(self._stores.app)),
                self._embed if "embedder" in reading.stores else None,
                reading.notice,
                one_workspace=not reading.resolves_scope and "memory" not in reading.stores,
            )
            self._opened = reading, memory_service
        return self._opened[1]

    def _embed(self, text: str, *, query: bool = False) -> Embedding:
        if embedded := self._stores.embed(text, query=query):
            return Embedding.of(*embedded)
        raise B4Error("The config no longer has an embedder.")
