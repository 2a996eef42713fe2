"""The list of the records that a query finds. It holds their order, and rows near the view."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.memory.catalog import Catalog, Facet, RecordLink
from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.memory.query import Query, Term
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Record

T = TypeVar("T")

REACH = 100
"""How many rows are read on each side of the view."""
MAX_TICKED = 10_000
SETTLE_S = 0.06
RETRY_S = 1

TIMELINE = (Term("kind", "episodic"), Term("sort", "-time"))


class RecordBrowser(MemoryView):
    def __init__(
        self,
        services: Services,
        open_service: Callable[[], MemoryService],
        fixed: Sequence[Term] = (),
    ) -> None:
        super().__init__(services)
        self.complete = False
        """Whether the length is final, or only the first rows have been found."""
        self.links: tuple[Record, list[RecordLink]] | None = None
        self._open_service = open_service
        self._fixed = fixed
        self._order: Sequence[int] = ()
        self._records: dict[int, Record] = {}
        self._listed: str | None = None
        self._trail: list[tuple[str, int]] = []
        self._return_to = 0
        self._fetching = LatestTask(services)
        self._linking = LatestTask(services)
        self._linked: Record | None = None

    def __len__(self) -> int:
        return len(self._order)

    @property
    def query(self) -> Query:
        typed = Query.parse(self.text)
        for term in self._fixed:
            typed = typed.without(term.field)
        return typed + self._fixed

    @property
    def can_go_back(self) -> bool:
        return bool(self._trail)

    def record_at(self, index: int) -> Record | None:
        return self._records.get(self._order[index])

    def keep_loaded(self, in_view: range) -> None:
        """Read what is about to be drawn: these rows, and the links of the current one."""
        rowids = self._order[in_view.start : in_view.stop]
        if not self._fetching.busy and any(rowid not in self._records for rowid in rowids):
            self._fetching.start(lambda: self._read_around(in_view))
        if (record := self.current) and record is not self._linked:
            self._linked = record
            self._linking.start(lambda: self._find_links(record))

    def toggle(self, field: str, value: str) -> None:
        self.search(str(Query.parse(self.text).toggled(field, value)))

    def follow(self, record_id: str) -> None:
        self._trail.append((self.text, self.cursor))
        self.search(str(Term.exactly("id", record_id)))

    def back(self) -> None:
        text, self._return_to = self._trail.pop() if self._trail else ("", 0)
        self.search(text)

    async def facets(self) -> list[Facet]:
        fixed, query = {term.field for term in self._fixed}, self.query
        return [f for f in await self._read(lambda c: c.facets(query)) if f.field not in fixed]

    async def tick_all(self) -> None:
        query = self.query
        records = [] if self.ticked else await self._read(lambda c: c.records(query, MAX_TICKED))
        if query == self.query:
            self.ticked = {record.id: record for record in records}
            self._services.changed.emit()

    async def load(self) -> None:
        text, query = self.text, self.query
        if text != self._listed:
            # The first rows take a fraction of the time that the whole order does.
            first, records = await self._read(lambda c: _rows(c, c.order(query, REACH), 0))
            self._listed, self.complete = text, len(first) < REACH
            self._show(first, records, self._return_to)
            if self.complete:
                self._return_to = 0
                return
        held, cursor = (None, self._return_to) if self._return_to else (self._held, self.cursor)
        order, records = await self._read(lambda c: _rows(c, c.order(query), cursor, held))
        self.complete = True
        self._show(order, records, self._return_to or _find(order, self._held, self.cursor))
        self._return_to = 0

    @property
    def _held(self) -> int | None:
        """The row that the cursor stays on as others come and go."""
        return self._order[self.cursor] if self._order else None

    def _show(self, order: Sequence[int], records: dict[int, Record], cursor: int) -> None:
        self._fetching.cancel()
        self._order, self._records = order, records
        ids = {*self._wanted}
        wanted = (rowid for rowid, record in records.items() if record.id in ids)
        self._publish(_find(order, next(wanted, None), cursor))
        self._wanted = ()

    async def _read_around(self, in_view: range) -> None:
        rowids = self._order[max(in_view.start - REACH, 0) : in_view.stop + REACH]
        current = self._order[self.cursor : self.cursor + 1]
        try:
            found = await self._read(lambda catalog: catalog.at([*rowids, *current]))
        except B4Error:
            # Or each frame would try again.
            await asyncio.sleep(RETRY_S)
            raise
        self._records = found
        if len(found) < len(rowids) and not self.loading.busy:
            self.reload()

    async def _find_links(self, record: Record) -> None:
        await asyncio.sleep(SETTLE_S)
        self.links = record, await self._read(lambda catalog: catalog.links(record))

    async def _read(self, query: Callable[[Catalog], T]) -> T:
        return await asyncio.to_thread(lambda: self._open_service().read(query))


def _rows(
    catalog: Catalog, order: Sequence[int], cursor: int, held: int | None = None
) -> tuple[Sequence[int], dict[int, Record]]:
    middle = _find(order, held, cursor)
    return order, catalog.at(order[max(middle - REACH, 0) : middle + REACH])


def _find(order: Sequence[int], rowid: int | None, otherwise: int) -> int:
    return order.index(rowid) if rowid is not None and rowid in order else otherwise
