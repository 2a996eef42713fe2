"""An open output: the pages around the view, and the work that moves it. Nothing here blocks."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

from b4tui.console.background.signals import Signal
from b4tui.console.outputs import whole_file_tasks
from b4tui.console.outputs.document import OutputBytes, OutputDocument
from b4tui.console.outputs.forms import RAW
from b4tui.console.outputs.page import OutputPage, PagePosition
from b4tui.console.sandbox.file_sources import FileSource
from b4tui.console.session.services import Services
from b4tui.core.offloads.output_folder import OutputError
from b4tui.core.text.quantities import size

# On each side of the view: enough to fill a tall screen, and to page once more.
NEARBY_PARTS = 200
NEARBY_PAGES = 50
MAX_COPY_BYTES = 1 << 20

NO_APP = "Outputs are files of the app behind this server. Name its folder with --cwd to read them."


class Reader:
    def __init__(
        self, services: Services, document: OutputDocument, pages: Mapping[int, OutputPage]
    ) -> None:
        self.document = document
        self.pages = pages
        """A run of pages around the one in view."""
        self.query = ""
        self.match: PagePosition | None = None
        self.news = ""
        """How the last search or jump is going, or what came of it."""
        self.saving = ""
        self.problem = ""
        self.changed: Signal[[]] = Signal()
        self.arrived: Signal[[PagePosition]] = Signal()
        """The view is to show this place, whose pages are ready."""

        self._services = services
        self._other = OutputDocument(document.source, RAW)
        self._centre = 0
        self._tasks: dict[str, asyncio.Task[Any]] = {}
        self._saves: list[asyncio.Task[Path]] = []

    @classmethod
    async def open(
        cls, services: Services, stub_path: str, sandbox: FileSource | None = None
    ) -> Reader:
        """Open an output, with its first pages ready. An unsafe path raises `OutputError`."""
        origin = await sandbox.read(stub_path) if sandbox else services.target.app
        if origin is None:
            raise OutputError(f"{stub_path} is no longer in the sandbox." if sandbox else NO_APP)

        def first_pages() -> tuple[OutputDocument, dict[int, OutputPage]]:
            source = OutputBytes(origin, stub_path)
            document = OutputDocument(source, source.form)
            return document, _pages_around(document, 0, {})

        return cls(services, *await asyncio.to_thread(first_pages))

    @property
    def is_seeking(self) -> bool:
        return "seek" in self._tasks and not self._tasks["seek"].done()

    def count_lines(self) -> None:
        self._start(
            "count",
            whole_file_tasks.run(
                whole_file_tasks.find_end(self.document), lambda _: self.changed.emit()
            ),
        )

    def follow(self, page: int) -> None:
        """Load the pages around the one that the view has scrolled to."""
        if page != self._centre:
            self._centre = page
            self._start("follow", self._load(self.document, page))

    def go_to_line(self, line: int) -> None:
        self._start("seek", self._go(whole_file_tasks.find_line(self.document, line)))

    def go_to_end(self) -> None:
        self._start("seek", self._go(whole_file_tasks.find_end(self.document)))

    def search(self, query: str, start: PagePosition, *, back: bool = False) -> None:
        """Search for a text. An empty query ends the search."""
        if query != self.query:
            self.query, self.match = query, None
        self.stop()
        if query:
            self._start("seek", self._search(start, back=back))

    def stop(self) -> None:
        if self.is_seeking:
            self._tasks.pop("seek").cancel()
        self._tell("")

    def switch_form(self) -> None:
        """Switch between the file as it is and its best form."""
        self.stop()
        self._start("seek", self._switch())

    async def whole_text(self) -> str:
        if self.document.source.size > MAX_COPY_BYTES:
            raise OutputError(
                f"A clipboard takes no more than {size(MAX_COPY_BYTES)}. "
                "Select a part with the mouse, or save it all to a file."
            )
        return await asyncio.to_thread("".join, self.document.texts())

    def save(self, name: str) -> Awaitable[Path]:
        """Save the output to a file. The work goes on even if the reader is closed."""
        self._saves.append(asyncio.create_task(self._save(self.document, name)))
        return self._saves[-1]

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._saves, return_exceptions=True)
        await asyncio.to_thread(self.document.source.close)

    def _start(self, role: str, work: Awaitable[object]) -> None:
        """Start work in a role, and cancel the work that had that role."""

        async def report() -> None:
            try:
                await task
            except OutputError as error:
                self.problem, self.news = self._services.describe(error), ""
            self.changed.emit()

        if role in self._tasks:
            self._tasks[role].cancel()
        task = self._tasks[role] = asyncio.ensure_future(work)
        self._services.spawn(report())

    async def _load(self, document: OutputDocument, centre: int) -> None:
        known = self.pages if document is self.document else {}
        self.pages = await asyncio.to_thread(_pages_around, document, centre, known)

    async def _arrive(self, document: OutputDocument, place: PagePosition) -> None:
        await self._load(document, place.page)
        # Pages for where the view was must not replace these.
        if following := self._tasks.pop("follow", None):
            following.cancel()
        self.document, self._centre, self.news = document, place.page, ""
        self.arrived.emit(place)

    async def _go(self, scan: whole_file_tasks.Scan[PagePosition]) -> None:
        place = await whole_file_tasks.run(scan, lambda done: self._tell(f"Reading… {done:.0%}"))
        await self._arrive(self.document, place)

    async def _search(self, start: PagePosition, *, back: bool) -> None:
        scan = whole_file_tasks.find_text(self.document, self.query, start, back=back)
        self.match = await whole_file_tasks.run(
            scan, lambda done: self._tell(f"Searching… at {done:.0%}")
        )
        if self.match is None:
            self.news = "No match."
            return
        await self._arrive(self.document, self.match)
        if (self.match < start) != back:
            self.news = f"Went round to the {'end' if back else 'start'}."

    async def _switch(self) -> None:
        self.match, shown = None, self.document
        await self._arrive(self._other, PagePosition(0))
        self._other = shown
        self.count_lines()

    async def _save(self, document: OutputDocument, name: str) -> Path:
        def tell(done: float) -> None:
            self.saving = f"Saving… {done:.0%}"
            self.changed.emit()

        try:
            return await whole_file_tasks.run(whole_file_tasks.save(document, name), tell)
        finally:
            self.saving = ""
            self.changed.emit()

    def _tell(self, news: str) -> None:
        self.news = news
        self.changed.emit()


def _pages_around(
    document: OutputDocument, centre: int, known: Mapping[int, OutputPage]
) -> dict[int, OutputPage]:
    pages: dict[int, OutputPage] = {}
    for step in (1, -1):
        parts = 0
        for number in islice(takewhile(document.has, count(centre, step)), NEARBY_PAGES):
            if number not in pages:
                pages[number] = known[number] if number in known else document.page(number)
            parts += len(pages[number]) if number != centre else 0
            if parts >= NEARBY_PARTS:
                break
    return pages
