"""What Memory's views share: a list of records, beside the page of the chosen one."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip

from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Record
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.ui.panels.memory.detail_page import DetailPage
from b4tui.ui.rendering.documents import Section, spread
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar, Span
from b4tui.ui.widgets.dialogs import Confirm, Dialog
from b4tui.ui.widgets.filter_box import FilterBox
from b4tui.ui.widgets.page_view import PageView
from b4tui.ui.widgets.picker import Choice, Picker
from b4tui.ui.widgets.row_list import RowList
from b4tui.ui.widgets.view import Box, View

T = TypeVar("T")

_ON_A_RECORD = ("answer", "skip", "tick", "edit", "copy", "follow", "forget", "browse")
ROW_CHARS = 400
BRIEF_CELLS = 62
SIDE_BY_SIDE_CELLS = 100

# Each pane lists these after its own, which is the order of the footer.
RECORD_KEYS = [
    Binding("slash", "search", "search", tooltip="Search and filter as you type"),
    Binding("e", "edit", "edit", tooltip="Edit the record"),
    Binding("c", "copy", tooltip="Copy the record as JSON", show=False),
    Binding("shift+down,J", "read(1)", tooltip="Scroll the record down", show=False),
    Binding("shift+up,K", "read(-1)", tooltip="Scroll the record up", show=False),
    Binding("escape", "back", tooltip="Clear the ticks, then the search", show=False),
]

Sides = tuple[Sequence[Segment], Sequence[Segment]]


@dataclass
class CandidateChosen(Message):
    record_id: str


@dataclass
class RecordChosen(Message):
    record_id: str


class RecordList(RowList):
    """A pane's list. The model keeps the cursor, so it stays on its record as rows change."""

    def __init__(self, view: MemoryView, draw: Callable[[int, Record, ThemeStyles], Sides]) -> None:
        super().__init__()
        self._view = view
        self._draw = draw
        self._drawn: object = None

    def sync(self) -> None:
        if len(self._view) != self.length:
            self.set_length(len(self._view))
        if self._view.cursor != self.cursor:
            super().move_to(self._view.cursor)
            # The scroll is held to the old length until the next layout.
            self.call_after_refresh(lambda: self.move_to(self._view.cursor))
        styles = ThemeStyles.of(self.app)
        drawn = [self._sides(index, styles) for index in self.rows_in_view]
        if drawn != self._drawn:
            self._drawn = drawn
            self.refresh()

    def move_to(self, index: int) -> None:
        super().move_to(index)
        self._view.move_to(self.cursor)

    def action_move(self, rows: int) -> None:
        self.move_to(self._view.cursor + rows)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._view.move_to(self._view.cursor)

    def draw_row(self, index: int, width: int, styles: ThemeStyles) -> Strip:
        return spread(*self._sides(index, styles), width)

    def _sides(self, index: int, styles: ThemeStyles) -> Sides:
        record = self._view.record_at(index) if index < len(self._view) else None
        if record is None:
            return [Segment(" …", styles.faint)], []
        left, right = self._draw(index, record, styles)
        margin = Segment("▌" if index == self.cursor else " ", styles.primary)
        tick = "✓ " if record.id in self._view.ticked else "  " * bool(self._view.ticked)
        return [margin, Segment(tick, styles.accent), *left], [*right, Segment(" ", Style())]


class Pane(View):
    def __init__(self, memory: MemoryModel, rows: MemoryView, title: str) -> None:
        super().__init__()
        self.memory = memory
        self.rows = rows
        self.title = title
        self.list = RecordList(rows, self.draw_row)
        self._heading = Bar()
        self._page = PageView()
        self._shown: object = None
        self._shown_id: str | None = None

    def draw_row(self, index: int, record: Record, styles: ThemeStyles) -> Sides:
        raise NotImplementedError

    def describe(self, page: DetailPage, record: Record) -> None:
        raise NotImplementedError

    def context(self, record: Record) -> object:
        """All that `describe` depends on besides the record."""
        raise NotImplementedError

    def summary(self) -> list[Span]:
        raise NotImplementedError

    def when_empty(self) -> str:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Box(id="rows"):
            yield from (self._heading, self.list)
        yield Box(self._page, id="page")

    def enter(self) -> None:
        self.screen.set_focus(self.list)

    def sync(self) -> None:
        rows, record = self.rows, self.rows.current
        ticked = f"{len(rows.ticked):,} ticked" if rows.ticked else ""
        text = f"  /{self.line(rows.text)}" if rows.text else ""
        heading: list[Span] = [*self.summary(), (text, "$text-accent")]
        self._heading.show(heading, [(ticked, "$text-accent")])
        self.list.sync()
        self.set_class(self._is_empty, "-empty")
        shown = (record, self.context(record)) if record else rows.loaded and self.when_empty()
        if shown != self._shown and (record or not len(rows)):
            id = record.id if record else None
            same = id == self._shown_id
            self._shown, self._shown_id = shown, id
            self._page.show(lambda styles: self._sections(styles, record), keep_place=same)

    @property
    def _is_empty(self) -> bool:
        """Whether there is nothing to list, even with no search."""
        return self.rows.loaded and not (len(self.rows) or self.rows.text)

    def line(self, text: str) -> str:
        return safe.line(text, ROW_CHARS)

    def brief(self, record: Record) -> str:
        """The record's content, cut to fit one row of a dialog."""
        text = self.line(record.content)
        return text if cell_len(text) <= BRIEF_CELLS else f"{set_cell_size(text, BRIEF_CELLS)}…"

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self.memory.services.spawn(work)

    def ask(self, question: Confirm, then: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.pick(question, lambda _: self.spawn(then()))

    def pick(self, dialog: Dialog[T], then: Callable[[T], object]) -> None:
        """Open the dialog, unless the user went elsewhere while its contents were read."""
        if self.screen.is_active and self.memory.visible:
            dialog.open(then)

    async def choose_namespace(self, title: str, then: Callable[[str], None]) -> None:
        counts = await self.memory.on_service(lambda memory_service: memory_service.namespaces())
        choices = [Choice(name, "", self.line(name), f"{n:,}") for name, n in counts.items()]
        if len(choices) == 1:
            then(choices[0].value)
        elif choices:
            self.pick(Picker(title, choices), then)
        else:
            raise B4Error("No route has memory yet. Put a memory.py or memory.ts beside one.")

    def is_idle_action(self, action: str) -> bool:
        return action in ("search", "filter", "sort") and self._is_empty

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "edit" and not self.memory.local:
            return False
        return action not in _ON_A_RECORD or bool(self.rows.current or self.rows.ticked)

    def action_search(self) -> None:
        FilterBox.open(self.list, self.rows.text, self.rows.search)

    def action_edit(self) -> None:
        from b4tui.ui.panels.memory.record_editor import Editor

        if record := self.rows.current:
            editor = Editor("Edit the record", record, self.memory.edit)
            self.app.push_screen(editor)

    def action_copy(self) -> None:
        if record := self.rows.current:
            text = safe.json(dump_json(record.to_json(), indent=2))
            self.app.copy_to_clipboard(text)

    def action_read(self, direction: int) -> None:
        self._page.scroll_rows(direction * max(self._page.size.height // 2, 1))

    def action_tick(self) -> None:
        self.rows.tick()

    def action_back(self) -> None:
        if self.rows.ticked:
            self.rows.ticked = {}
            self.sync()
        else:
            self.rows.search("")

    def on_resize(self) -> None:
        self.set_class(self.size.width < SIDE_BY_SIDE_CELLS, "-stacked")

    def on_line_view_moved(self) -> None:
        self.query_one("#page").border_subtitle = "Shift+↓ more" if self._page.has_more else ""

    def _sections(self, styles: ThemeStyles, record: Record | None) -> list[Section]:
        page = DetailPage(styles)
        if record:
            self.describe(page, record)
        elif self.rows.loaded:
            page.text(self.when_empty(), styles.muted)
        return page.sections
