"""Rows from a store, read off the screen's thread, a page at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error

PAGE = 200

T = TypeVar("T")


class PagedRows(Generic[T]):
    """The rows read so far. `fetch` takes a query and the most rows wanted, and may block."""

    def __init__(self, services: Services, fetch: Callable[[str, int], Sequence[T]]) -> None:
        self.items: Sequence[T] = ()
        self.loaded = False
        self.problem = ""
        self.query = ""
        self._services = services
        self._fetch = fetch
        self._limit = PAGE
        self._stale = False
        self._reader: asyncio.Task[None] | None = None

    @property
    def has_more(self) -> bool:
        return len(self.items) == self._limit

    def refresh(self) -> None:
        self._stale = True
        if self._reader is None or self._reader.done():
            self._reader = self._services.spawn(self._read())

    def replace(self, everything: Sequence[T]) -> None:
        """Refresh rows that are in memory. With no query they show at once, a frame sooner."""
        if not self.query:
            self.items, self.loaded = everything, True
        self.refresh()

    def filter(self, query: str) -> None:
        self.query, self._limit = query, PAGE
        self.refresh()

    def extend(self) -> None:
        if self.has_more:
            self._limit *= 2
            self.refresh()

    async def _read(self) -> None:
        while self._stale:
            self._stale = False
            items, problem = self.items, ""
            try:
                items = await asyncio.to_thread(self._fetch, self.query, self._limit)
            except B4Error as error:
                problem = self._services.describe(error)
            if (items, problem, True) != (self.items, self.problem, self.loaded):
                self.items, self.problem, self.loaded = items, problem, True
                self._services.changed.emit()
