"""An output's text, with line numbers, and colours for JSON and the matches of a search."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip

from b4tui.console.outputs.forms import INDENTED, STRING
from b4tui.console.outputs.page import OutputPage, PagePosition
from b4tui.console.outputs.reader import Reader
from b4tui.console.outputs.whole_file_tasks import pattern_of
from b4tui.ui.rendering.documents import ScreenRow
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap
from b4tui.ui.widgets.line_view import LineView, Painter, Position

CACHED_PARTS = 300
ROWS_ABOVE_MATCH = 3
# Pygments cannot start inside a string, and a part of a long line often does.
_TOKEN = re.compile(rf"(?P<primary>{STRING}(?=:))|(?P<success>{STRING})|(?P<warning>[\w.+-]+)")

Tint = tuple[int, int, Style]


class _Look(NamedTuple):
    width: int
    digits: int
    left: int | None
    """The first column in view, or None while lines are wrapped."""
    query: str
    styles: ThemeStyles


class TextView(LineView):
    """Each page is an entry. One that is not loaded has no parts, so nothing waits for it."""

    FOLLOWS = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "pan(-1)", tooltip="Scroll left, when lines are not wrapped", show=False),
        Binding("right", "pan(1)", tooltip="Scroll right, when lines are not wrapped", show=False),
        Binding("space", "page(1)", show=False),
    ]

    class Scrolled(Message):
        """Other rows may be in view."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.left: int | None = None
        self._reader = reader
        self._laid_out = lru_cache(CACHED_PARTS)(self._lay_out)
        self._settings: _Look | None = None

    @property
    def place(self) -> PagePosition:
        """Where the top row starts."""
        if (top := self.position_at(0)) is None:
            return PagePosition(0)
        above = self.part_rows(top.entry, top.part)[: top.row]
        start = self._reader.pages[top.entry].span(top.part)[0]
        return PagePosition(top.entry, start + sum(len(row.text.text) for row in above))

    @property
    def lines_in_view(self) -> list[int]:
        pages = self._reader.pages
        return [pages[p.entry].line(p.part) for p in self.positions_in_view if p.entry in pages]

    def shows(self, place: PagePosition) -> bool:
        return place.page in self._reader.pages and self._position(place) in self.positions_in_view

    def show(self, place: PagePosition) -> None:
        reader = self._reader
        is_match = place == reader.match
        if self.left is not None and reader.pages.get(place.page):
            self.left = self._left_for(place) if is_match else 0
        self._settings = self._current_look()
        if is_match and self.shows(place):
            self.redraw()
            return
        self.jump_to(self._position(place))
        if is_match and self.position_at(0) == self._position(place):
            self.scroll_rows(-ROWS_ABOVE_MATCH)

    def toggle_wrap(self) -> None:
        self.left = 0 if self.left is None else None
        self.jump_to(self.top and self.top._replace(row=0))

    def redraw(self, *, paint: Painter | None = None) -> None:
        self._settings = self._current_look()
        super().redraw(paint=paint)
        if top := self.position_at(0):
            self._reader.follow(top.entry)
        self.post_message(self.Scrolled())

    def entry_count(self) -> int:
        return max(self._reader.pages, default=-1) + 1

    def part_count(self, entry: int) -> int:
        return len(self._reader.pages.get(entry, ()))

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        page, match = self._reader.pages[entry], self._reader.match
        current = match.offset if match and match.page == entry else None
        return self._laid_out(page, part, current, self._settings or self._current_look())

    def action_pan(self, direction: int) -> None:
        if self.left is not None:
            pages, room = self._reader.pages, self._room(self._current_look())
            spans = ((pages[p.entry], p.part) for p in self.positions_in_view)
            widest = max((cell_len(p.text[slice(*p.span(part))]) for p, part in spans), default=0)
            self.left = max(min(self.left + direction * room // 2, widest - room), 0)
            self.redraw()

    def action_to_start(self) -> None:
        self._reader.go_to_line(1)

    def action_to_end(self) -> None:
        self._reader.go_to_end()

    def _current_look(self) -> _Look:
        reader = self._reader
        digits = max(len(str(reader.document.marks[self.entry_count()].line)), 4)
        return _Look(self.size.width, digits, self.left, reader.query, ThemeStyles.of(self.app))

    def _room(self, look: _Look) -> int:
        """What the gutter and a margin leave for the text."""
        return max(look.width - look.digits - 4, 1)

    def _position(self, place: PagePosition) -> Position:
        if not (page := self._reader.pages.get(place.page)):
            return Position(place.page)
        part = page.part_at(place.offset)
        ends = [*accumulate(len(row.text.text) for row in self.part_rows(place.page, part))]
        row = bisect_right(ends, place.offset - page.span(part)[0])
        return Position(place.page, part, min(row, len(ends) - 1))

    def _left_for(self, match: PagePosition) -> int:
        page, room = self._reader.pages[match.page], self._room(self._current_look())
        column = cell_len(page.text[page.span(page.part_at(match.offset))[0] : match.offset])
        return 0 if column + cell_len(self._reader.query) <= room else max(column - room // 3, 0)

    def _lay_out(
        self, page: OutputPage, part: int, current: int | None, look: _Look
    ) -> list[ScreenRow]:
        styles, room = look.styles, self._room(look)
        tints = [*json_tints(page, part, styles)] if self._reader.document.form is INDENTED else []
        tints += self._match_tints(page, part, current, look)
        segments = tinted(page, part, styles.text, tints)
        if look.left is None:
            strips = wrap(segments, room, words=False)
        else:
            whole = Strip(segments)
            more = [Segment("›", styles.accent)] * (whole.cell_length > look.left + room)
            strips = [Strip([*whole.crop(look.left, look.left + room), *more])]
        runs_on = (Segment(f" {'┆':>{look.digits}}  ", styles.faint),)
        number = (Segment(f" {page.line(part):>{look.digits}}  ", styles.muted),)
        gutters = [number if page.starts_line(part) else runs_on, *[runs_on] * (len(strips) - 1)]
        return [ScreenRow(*row) for row in zip(gutters, strips, strict=True)]

    def _match_tints(
        self, page: OutputPage, part: int, current: int | None, look: _Look
    ) -> Iterator[Tint]:
        if length := len(look.query):
            start, end = page.span(part)
            other = look.styles.text + look.styles.chosen + Style(underline=True)
            for match in pattern_of(look.query).finditer(page.text, start - length, end + length):
                yield *match.span(), other
            if current is not None:
                yield current, current + length, look.styles.accent + Style(reverse=True, bold=True)


def json_tints(page: OutputPage, part: int, styles: ThemeStyles) -> Iterator[Tint]:
    start, end = page.span(part)
    line = page.text.rfind("\n", 0, start) + 1
    quote = '"' if line == 0 and page.mark.in_string else ""
    shift = line - len(quote)
    for token in _TOKEN.finditer(quote + page.text[line:end]):
        yield token.start() + shift, token.end() + shift, getattr(styles, str(token.lastgroup))


def tinted(page: OutputPage, part: int, plain: Style, tints: list[Tint]) -> list[Segment]:
    """The part's segments. Each tint colours a stretch of the page, over earlier tints."""
    start, end = page.span(part)
    looks = [plain] * (end - start)
    for first, last, style in tints:
        first, last = max(first, start), min(last, end)
        if first < last:
            looks[first - start : last - start] = [style] * (last - first)
    segments = []
    for _, same in groupby(looks, id):
        run = list(same)
        segments.append(Segment(page.text[start : start + len(run)], run[0]))
        start += len(run)
    return segments
