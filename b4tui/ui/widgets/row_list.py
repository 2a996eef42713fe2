"""A list with a cursor that draws only the rows in view."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size, clamp
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from b4tui.ui.rendering.styles import ThemeStyles


class RowList(ScrollView, can_focus=True):
    """Subclasses draw a row, and call `set_length` when the rows may have changed."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "RowList { overflow-x: hidden; overflow-y: auto; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "jump(0)", show=False),
        Binding("end", "jump(-1)", show=False),
    ]

    @dataclass
    class Clicked(Message):
        index: int

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self.length = 0

    def draw_row(self, index: int, width: int, styles: ThemeStyles) -> Strip:
        raise NotImplementedError

    @property
    def rows_in_view(self) -> range:
        return range(self.length)[self.scroll_offset.y : self.scroll_offset.y + self.size.height]

    def set_length(self, length: int) -> None:
        self.length = length
        self.cursor = clamp(self.cursor, 0, max(length - 1, 0))
        self.virtual_size = Size(1, length)
        self.refresh()

    def move_to(self, index: int) -> None:
        self.cursor = clamp(index, 0, max(self.length - 1, 0))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)
        self.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # It never scrolls sideways, so those keys are its panel's.
        return action not in ("scroll_left", "scroll_right")

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self.size.height)

    def action_jump(self, index: int) -> None:
        self.move_to(index % max(self.length, 1))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < self.length:
            self.move_to(index)
            self.post_message(self.Clicked(index))

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        if index >= self.length:
            return Strip.blank(width, self.rich_style)
        styles = ThemeStyles.of(self.app)
        try:
            row = self.draw_row(index, width, styles)
        except Exception as error:  # Raised here, it would end the screen and not only this list.
            self.call_later(_raise, error)
            row = Strip([])
        row = row.adjust_cell_length(width, Style()).apply_style(self.rich_style)
        if index == self.cursor and self.has_focus:
            has_shades = not (self.app.no_color or self.app.current_theme.ansi)
            cursor = styles.chosen if has_shades else styles.text + Style(reverse=True)
            return Strip(Segment.apply_style(row, post_style=cursor), width)
        return row


def _raise(error: Exception) -> None:
    raise error
