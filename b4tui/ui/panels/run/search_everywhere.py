"""The threads that have a text, listed as they are found."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.session.services import Services
from b4tui.console.threads.text_search import Hit, find_everywhere
from b4tui.console.threads.thread_list import ThreadEntry
from b4tui.core.text.quantities import age, count
from b4tui.ui.panels.base_panel import View
from b4tui.ui.rendering.documents import Line
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.item_list import ItemList, column

Found = tuple[ThreadEntry, list[Hit]]


class FoundThreads(View):
    DEFAULT_CSS = "FoundThreads > ItemList { height: 1fr; margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", "open")]

    def __init__(self, services: Services, text: str, on_open: Callable[[str], None]) -> None:
        super().__init__()
        self._services = services
        self._text = text
        self._on_open = on_open
        self._job = LatestTask(services)
        self._progress = Bar()
        self._list: ItemList[Found] = ItemList(_draw, lambda found: found[0].thread.thread_id)
        self._searched = 0

    def compose(self) -> ComposeResult:
        yield from (self._progress, self._list)

    def enter(self) -> None:
        self.screen.set_focus(self._list)
        self._job.start(self._search)

    def on_unmount(self) -> None:
        self._job.cancel()

    def sync(self) -> None:
        found = f"Found in {len(self._list.items):,} of {count(self._searched, 'thread')}"
        problem = (f"  {self._job.problem}", "$text-error")
        self._progress.show([(found + (" so far…" if self._job.busy else "."), ""), problem])

    def on_row_list_clicked(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if found := self._list.chosen:
            self.screen.dismiss()
            self._on_open(found[0].thread.thread_id)

    async def _search(self) -> None:
        async for entry, hits in find_everywhere(self._services, self._text):
            self._searched += 1
            if hits:
                self._list.show([*self._list.items, (entry, hits)])
            self._services.changed.emit()


def _draw(found: Found, width: int, styles: ThemeStyles) -> Line:
    entry, hits = found
    title = column(entry.title or entry.thread.thread_id, width // 4, styles.text)
    about = f"{len(hits):,}× {age(entry.thread.updated_at):>4}"
    return Line([title, Segment(hits[0].excerpt, styles.muted)], [Segment(about, styles.muted)])
