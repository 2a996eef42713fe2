"""Searching the transcript on screen."""

from __future__ import annotations

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.text_search import Hit, find_in
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.panels.run.search_everywhere import FoundThreads
from b4tui.ui.panels.run.transcript_view import TranscriptView
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.reading_screen import ReadingScreen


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
        self._job = LatestTask(model.services)
        self._hits: list[Hit] = []
        self._place = 0

    def compose(self) -> ComposeResult:
        yield from (self.field, self._tally)

    def search(self) -> None:
        self._job.start(self._find)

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
        self._job.cancel()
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
