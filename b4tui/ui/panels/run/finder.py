"""The search of the transcript on screen, and of every thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.session.services import Services
from b4tui.console.threads.indexed_search import Found, Hit, IndexedSearch, newest_first
from b4tui.console.threads.text_search import find_everywhere, find_in
from b4tui.core.text.quantities import age, count
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.panels.run.transcript_view import TranscriptView
from b4tui.ui.rendering.documents import Line
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.item_list import ItemList, column
from b4tui.ui.widgets.reading_screen import ReadingScreen
from b4tui.ui.widgets.view import View


class Finder(Widget):
    DEFAULT_CSS = """
    Finder {
        height: 1;
        layout: horizontal;
        Input { width: 1fr; margin-left: 1; background: $surface; }
        Bar { width: 18; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)", "earlier"),
        Binding("down", "step(1)", "later"),
        Binding("tab", "everywhere", "all threads"),
        Binding("escape", "close", "close"),
    ]

    class Closed(Message):
        pass

    def __init__(self, model: ConsoleModel, transcript: TranscriptView) -> None:
        super().__init__()
        self.field = Input(placeholder="Search this thread", compact=True)
        self.field.cursor_blink = False
        self._model = model
        self._transcript = transcript
        self._tally = Bar()
        self._search_task = LatestTask(model.services)
        self._hits: list[Hit] = []
        self._place = 0

    def compose(self) -> ComposeResult:
        yield from (self.field, self._tally)

    def search(self) -> None:
        self._search_task.start(self._find)

    def on_input_changed(self) -> None:
        self.search()

    def on_input_submitted(self) -> None:
        self.action_step(-1)

    def action_step(self, step: int) -> None:
        if self._hits:
            self._place = (self._place + step) % len(self._hits)
            self._transcript.reveal(self._hits[self._place])
        tally = f"{self._place + 1:,} of {len(self._hits):,}" if self._hits else "not found"
        self._tally.show([], [(tally if self.field.value else "", "$foreground-muted")])

    def action_everywhere(self) -> None:
        if (text := self.field.value).strip():
            found = FoundThreads(self._model.services, text, self._model.threads.open)
            self.app.push_screen(ReadingScreen(f"Threads with “{text}”", found))

    def action_close(self) -> None:
        self._search_task.cancel()
        self._transcript.mark("")
        self.post_message(self.Closed())

    async def _find(self) -> None:
        conversation, text = self._model.threads.current, self.field.value
        if conversation.activity == "loading":
            await conversation.wait()
        blocks = conversation.transcript.blocks
        self._hits = await asyncio.to_thread(find_in, list(blocks), text)
        self._place = len(self._hits) - 1
        self._transcript.mark(text)
        self.query_ancestor(Panel).sync()  # It may not have drawn this thread yet.
        self.action_step(0)


class FoundThreads(View):
    DEFAULT_CSS = "FoundThreads > ItemList { height: 1fr; margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", "open")]

    def __init__(self, services: Services, text: str, on_open: Callable[[str], None]) -> None:
        super().__init__()
        self._services = services
        self._search = IndexedSearch(services.target, services.journal, services.stores, text)
        self._on_open = on_open
        self._search_task = LatestTask(services)
        self._progress = Bar()
        self._list: ItemList[Found] = ItemList(_draw, lambda found: found.entry.thread.thread_id)

    def compose(self) -> ComposeResult:
        yield from (self._progress, self._list)

    def enter(self) -> None:
        self.screen.set_focus(self._list)
        self._search_task.start(self._find)

    def on_unmount(self) -> None:
        self._search_task.cancel()

    def sync(self) -> None:
        found = f"Found in {len(self._list.items):,} of {count(self._search.searched, 'thread')}"
        problem = (f"  {self._search_task.problem}", "$text-error")
        self._progress.show(
            [(found + (" so far…" if self._search_task.busy else "."), ""), problem]
        )

    def on_row_list_clicked(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if found := self._list.chosen:
            self.screen.dismiss()
            self._on_open(found.entry.thread.thread_id)

    async def _find(self) -> None:
        async for found in find_everywhere(self._services, self._search):
            if found:
                self._list.show(newest_first([*self._list.items, *found]))
            self._services.changed.emit()


def _draw(found: Found, width: int, styles: ThemeStyles) -> Line:
    entry, hits = found
    title = column(entry.title or entry.thread.thread_id, width // 4, styles.text)
    about = f"{len(hits):,}× {age(entry.thread.updated_at):>4}"
    return Line([title, Segment(hits[0].excerpt, styles.muted)], [Segment(about, styles.muted)])
