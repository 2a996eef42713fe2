"""A scrolling view whose cost is that of the rows on screen, however much lies beyond them.

It never knows its full height. Its content is entries, each of parts, each of rows, and it keeps
the position of its top row. Opening, resizing and scrolling lay out only the parts in view.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from b4tui.ui.rendering.documents import ScreenRow
from b4tui.ui.rendering.styles import ThemeStyles

WHEEL_ROWS = 3
_INDEX_LIMIT = 1 << 24
_SELECTED = Style(reverse=True)

Painter = Callable[[Widget, Region], bool]
"""Paints a widget's rows at once, and says whether it could."""


class Position(NamedTuple):
    entry: int
    part: int = 0
    row: int = 0

    @property
    def y(self) -> int:
        """The position as one ordered number, which is how Textual's selection keeps it."""
        return (self.entry * _INDEX_LIMIT + self.part) * _INDEX_LIMIT + self.row

    @classmethod
    def at(cls, y: int) -> Position:
        rest, row = divmod(y, _INDEX_LIMIT)
        return cls(*divmod(rest, _INDEX_LIMIT), row)


class _Shown(NamedTuple):
    position: Position
    row: ScreenRow
    painted: Strip


class LineView(Widget, can_focus=True):
    """Subclasses give the content, and call `redraw` when it may have changed.

    It paints itself without Textual's styles cache, so it can have no border or padding.
    """

    FOLLOWS: ClassVar[bool] = True
    """Whether a view that has reached the end stays there as the content grows."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll_rows(-1)", show=False),
        Binding("down", "scroll_rows(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "to_start", tooltip="Go to the start", show=False),
        Binding("end", "to_end", tooltip="Go to the end", show=False),
    ]

    class Moved(Message):
        """The end has come into view, or gone out of it."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.top: Position | None = None if self.FOLLOWS else Position(0)
        """The position of the top row, or None while the view follows the end."""
        self.has_more = False
        """Whether there are rows below the view."""
        self._window: list[_Shown] = []
        self._look: tuple[int, ThemeStyles, Selection | None] | None = None
        self._blank = Strip([])
        self._base, self._width = Style(), 0
        """The style and width that go with `_look`. Textual works them out at each reading."""
        self._marked = ""

    def entry_count(self) -> int:
        raise NotImplementedError

    def part_count(self, entry: int) -> int:
        raise NotImplementedError

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        raise NotImplementedError

    def redraw(self, *, paint: Painter | None = None) -> None:
        """Lay out what is in view, and repaint the rows that differ."""
        width, height = self.size
        if not width or not height:
            return
        look = (width, ThemeStyles.of(self.app), self.text_selection)
        if look != self._look:
            self._look, self._window = look, []
            self._base, self._width = self.rich_style, width
            self._blank = self._finish([])
            self.refresh()
        old, before = self._window, {shown.position: shown for shown in self._window}
        self._window = [
            kept
            if (kept := before.get(position)) and kept.row == row
            else _Shown(position, row, self._paint(position, row))
            for position, row in self._rows_in_view(height)
        ]
        dirty = [y for y, (was, now) in enumerate(zip_longest(old, self._window)) if was is not now]
        if dirty:
            rows = Region(0, dirty[0], width, dirty[-1] - dirty[0] + 1)
            if not (paint and paint(self, rows)):
                self.refresh(rows)

    def mark(self, text: str) -> None:
        """Highlight `text` wherever it is in a row, in any letter case."""
        self._marked, self._look = text, None
        self.redraw()

    def scroll_rows(self, count: int) -> None:
        if self._window:
            start = self._window[0].position
            rows = self._rows_from(start) if count > 0 else self._rows_before(start)
            passed = [position for position, _ in islice(rows, abs(count) + (count > 0))]
            if passed:
                self.jump_to(passed[-1])

    def jump_to(self, position: Position | None) -> None:
        self.top = position
        self.redraw()

    def position_at(self, y: int) -> Position | None:
        return self._window[y].position if 0 <= y < len(self._window) else None

    @property
    def positions_in_view(self) -> list[Position]:
        return [shown.position for shown in self._window]

    def action_scroll_rows(self, count: int) -> None:
        self.scroll_rows(count)

    def action_page(self, direction: int) -> None:
        self.scroll_rows(direction * max(1, self.size.height - 2))

    def action_to_start(self) -> None:
        self.jump_to(Position(0))

    def action_to_end(self) -> None:
        self.jump_to(None)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(WHEEL_ROWS)

    def on_resize(self) -> None:
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        strips = (
            self._window[y].painted if y < len(self._window) else self._blank
            for y in crop.line_range
        )
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        """A row with its text offsets. Textual asks only to find what is under the mouse."""
        if not self._window:
            return self._blank
        position, row, _ = self._window[min(y, len(self._window) - 1)]
        starts = (Strip([Segment(" ")]).apply_offsets(0, position.y),) * Strip(
            row.gutter
        ).cell_length
        return Strip.join(
            [*starts, (row.text + Strip([Segment(" ")])).apply_offsets(0, position.y)]
        )

    def selection_updated(self, selection: Selection | None) -> None:
        self.redraw()

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        """The selected text. An end outside this view stops at the edge of what is on screen."""
        if not self._window:
            return None
        first = Position.at(selection.start.y) if selection.start else self._window[0].position
        last = Position.at(selection.end.y) if selection.end else self._window[-1].position
        lines = []
        for position, row in self._rows_from(first):
            if position > last:
                break
            start, end = selection.get_span(position.y) or (0, 0)
            lines.append(row.text.text[start : None if end == -1 else end].rstrip())
        return "\n".join(lines), "\n"

    def _rows_in_view(self, height: int) -> list[tuple[Position, ScreenRow]]:
        rows = [] if self.top is None else list(islice(self._rows_from(self.top), height + 1))
        if self.has_more != (len(rows) > height):
            self.has_more = not self.has_more
            self.post_message(self.Moved())
        if not self.has_more:
            rows = list(islice(self._rows_before(Position(self.entry_count())), height))[::-1]
            self.top = None if self.FOLLOWS else rows[0][0] if rows else Position(0)
        return rows[:height]

    def _rows_from(self, start: Position) -> Iterator[tuple[Position, ScreenRow]]:
        for entry in range(start.entry, self.entry_count()):
            for part in range(start.part if entry == start.entry else 0, self.part_count(entry)):
                rows = self.part_rows(entry, part)
                for row in range(start.row if (entry, part) == start[:2] else 0, len(rows)):
                    yield Position(entry, part, row), rows[row]

    def _rows_before(self, end: Position) -> Iterator[tuple[Position, ScreenRow]]:
        """The rows above `end`, nearest first."""
        for entry in reversed(range(min(end.entry + 1, self.entry_count()))):
            parts = self.part_count(entry)
            for part in reversed(range(min(end.part + 1, parts) if entry == end.entry else parts)):
                rows = self.part_rows(entry, part)
                stop = min(end.row, len(rows)) if (entry, part) == end[:2] else len(rows)
                for row in reversed(range(stop)):
                    yield Position(entry, part, row), rows[row]

    def _paint(self, position: Position, row: ScreenRow) -> Strip:
        text = row.text
        for found in re.finditer(re.escape(self._marked), text.text, re.I) if self._marked else ():
            text = self._highlighted(text, *found.span())
        if (selection := self.text_selection) and (span := selection.get_span(position.y)):
            text = self._highlighted(text, *span)
        return self._finish([*row.gutter, *text])

    def _highlighted(self, text: Strip, start: int, end: int) -> Strip:
        plain = text.text
        cuts = [Segment(plain[:index]).cell_length for index in (start, None if end == -1 else end)]
        chosen = Segment.apply_style(text.crop(*cuts), post_style=_SELECTED)
        return Strip([*text.crop(0, cuts[0]), *chosen, *text.crop(cuts[1])])

    def _finish(self, segments: list[Segment]) -> Strip:
        styled = list(Segment.apply_style(segments, self._base))
        strip = Strip(Segment.adjust_line_length(styled, self._width, self._base), self._width)
        for line_filter in self.get_line_filters():
            strip = strip.apply_filter(line_filter, self.background_colors[1])
        return strip
