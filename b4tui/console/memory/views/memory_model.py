"""Everything that the Memory panel shows and does, with no screen attached."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from b4tui.console.background.pause import pause
from b4tui.console.memory import change_wording
from b4tui.console.memory.memory_service import MemoryService, Shown
from b4tui.console.memory.query import Query
from b4tui.console.memory.undo import Undo
from b4tui.console.memory.views.browse import TIMELINE, RecordBrowser
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.console.memory.views.recall_list import RecallList
from b4tui.console.memory.views.review_queue import NEEDS_APP, ReviewQueue, ServerReviewer
from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error
from b4tui.core.memory.lifecycle.retention import Due
from b4tui.core.memory.records import Record

T = TypeVar("T")

SERVER_POLL_S = 2.0


class MemoryModel:
    def __init__(self, services: Services) -> None:
        self.services = services
        self._server = None if services.stores else ServerReviewer(services.connection)
        self._opened: MemoryService | None = None
        self.memory_service: MemoryService | None = None
        """The service whose records are on screen. A bare server has none."""
        self.counts: dict[str, int] = {}
        """The number of records of each status."""
        self.former_workspace: str | None = None
        self.can_undo = False
        self.done = ""
        """The last thing that was done, in words."""
        self.problem = ""
        self.review = ReviewQueue(services, self._open, self._server)
        self.browser = RecordBrowser(services, self._open)
        self.timeline = RecordBrowser(services, self._open, TIMELINE)
        self.recall = RecallList(services, self._open)
        self.view: MemoryView = self.review
        self.visible = True
        self.live = True
        """Whether the writes of others are shown as they come."""
        self._version: object = None
        self._wake = asyncio.Event()

    @property
    def local(self) -> bool:
        return self._server is None

    async def run(self) -> None:
        """Keep the view that is on screen current."""
        while True:
            self._wake.clear()
            if self.visible:
                await self._look()
            poll_s = self.memory_service.origin.poll_s if self.memory_service else SERVER_POLL_S
            await pause(poll_s, unless=self._wake)

    def show(self, view: MemoryView) -> None:
        self.view, self.visible = view, True
        self._wake.set()
        self.services.changed.emit()

    async def on_service(self, work: Callable[[MemoryService], T]) -> T:
        return await asyncio.to_thread(lambda: work(self._open()))

    async def approve(self, shown: Shown) -> None:
        with self._writing():
            if self._server:
                approvals = await self._server.approve(shown)
            else:
                approvals = await self.on_service(lambda it: it.approve([*shown], shown))
            self.done = change_wording.approved(approvals)
            self.review.drop(shown)

    async def reject(self, shown: Shown) -> None:
        with self._writing():
            if self._server:
                records = await self._server.reject(shown)
            else:
                records = await self.on_service(lambda it: it.reject([*shown], shown))
            self.done = change_wording.rejected([record.content for record in records])
            self.review.drop(shown)

    async def forget(self, records: Sequence[Record]) -> None:
        shown = {record.id: (record, None) for record in records}
        with self._writing():
            self.view.ticked = {}
            self.done = await self.on_service(lambda it: it.forget([*shown], shown))

    async def edit(self, old: Record, new: Record) -> None:
        with self._writing():
            record = await self.on_service(lambda it: it.edit(old, new))
            self.done = change_wording.edited(record)
            self.view.point_at([record.id])

    async def add(self, record: Record) -> None:
        with self._writing():
            approval = await self.on_service(lambda it: it.add(record))
            self.done = change_wording.added(approval)
            self.view.point_at([approval.record.id])

    async def prune(self, due: Due) -> None:
        with self._writing():
            self.done = await self.on_service(lambda it: it.prune(due))

    async def move_from(self, workspace: str) -> None:
        with self._writing():
            self.done = await self.on_service(lambda it: it.move_from(workspace))

    async def undo(self, undo: Undo) -> None:
        with self._writing():
            await self.on_service(lambda it: it.undo(undo))
            self.done = change_wording.undone(undo.entry.summary)
            self.view.point_at([*undo.change.after])

    def _open(self) -> MemoryService:
        if self.services.stores is None:
            raise B4Error(NEEDS_APP)
        journal = self.services.journal.file
        self._opened = MemoryService.open(self.services.stores, journal, self._opened)
        return self._opened

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Reload after a write, even a refused one: that too means the screen is out of date."""
        try:
            yield
        finally:
            self._mark_stale()
            self.view.reload()
            self._wake.set()
            self.services.changed.emit()

    def _mark_stale(self) -> None:
        for view in (self.review, self.browser, self.timeline, self.recall):
            view.stale = True

    async def _look(self) -> None:
        shown = self._shown()
        try:
            await self._notice_changes()
            self.problem = ""
        except B4Error as error:
            self.problem = self.services.describe(error)
        if shown != self._shown():
            self.services.changed.emit()

    def _shown(self) -> object:
        return self.problem, self.counts, self.memory_service, self.former_workspace, self.can_undo

    async def _notice_changes(self) -> None:
        version = object()
        if self.local:
            self.memory_service, version, self.can_undo = await self.on_service(
                lambda it: (it, it.origin.version(), _can_undo(it))
            )
        changed = (self.memory_service, version) != self._version and (
            self.live or not self._version
        )
        if changed:
            self._mark_stale()
        if self.view.stale and not self.view.loading.busy:
            self.view.reload()
        if changed and self.local:
            self.counts = await self.on_service(
                lambda it: it.read(lambda catalog: catalog.counts("status", Query()))
            )
            self.former_workspace = await self.on_service(MemoryService.former_workspace)
        if changed:
            self._version = self.memory_service, version


def _can_undo(memory_service: MemoryService) -> bool:
    try:
        return bool(memory_service.change_log.entries(1))
    except B4Error:  # A damaged journal must not hide the memories. An undo will name it.
        return True
