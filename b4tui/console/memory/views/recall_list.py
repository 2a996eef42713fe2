"""The list of what a query would recall."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.memory.recall_explanation import Explanation, explain
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.console.session.services import Services
from b4tui.core.memory.records import Record

# An embedder may be paid by the call, so it is not asked about each letter typed.
EMBED_AFTER_S = 0.4


class RecallList(MemoryView):
    def __init__(self, services: Services, open_service: Callable[[], MemoryService]) -> None:
        super().__init__(services)
        self.namespace = ""
        self.explanation: Explanation | None = None
        self._open_service = open_service
        self._asked = ("", "")

    def __len__(self) -> int:
        return len(self.explanation.results) if self.explanation else 0

    def record_at(self, index: int) -> Record | None:
        return self.explanation.results[index].record if self.explanation else None

    def choose(self, namespace: str) -> None:
        self.namespace = namespace
        self.reload()

    async def load(self) -> None:
        memory_service = await asyncio.to_thread(self._open_service)
        if not self.namespace:
            self.namespace = next(iter(await asyncio.to_thread(memory_service.namespaces)), "")
        asked = self.namespace, self.text
        if memory_service.embed and self.text:
            await asyncio.sleep(EMBED_AFTER_S)
        self.explanation = await asyncio.to_thread(explain, memory_service, *asked)
        self._publish(self.cursor if asked == self._asked else 0)
        self._asked = asked
