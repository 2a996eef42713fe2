"""A `LineView` of a few documents, such as a prompt or a record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, islice

from b4tui.ui.rendering.documents import ScreenRow, Section, SectionPage
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.line_view import LineView, Position

Layout = Callable[[ThemeStyles], Sequence[Section]]


class PageView(LineView):
    FOLLOWS = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._sections: Layout = lambda _: ()
        self._page: tuple[int, ThemeStyles, SectionPage] | None = None

    def show(self, sections: Layout, *, keep_place: bool = False) -> None:
        self._sections, self._page = sections, None
        self.jump_to(self.top if keep_place else Position(0))

    def rows_needed(self, width: int, most: int) -> int:
        page = self._laid_out(width)
        return len(list(islice(chain.from_iterable(map(page.rows, range(len(page)))), most)))

    def entry_count(self) -> int:
        return 1

    def part_count(self, entry: int) -> int:
        return len(self._laid_out(self.size.width))

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        return self._laid_out(self.size.width).rows(part)

    def _laid_out(self, width: int) -> SectionPage:
        styles = ThemeStyles.of(self.app)
        if self._page is None or self._page[:2] != (width, styles):
            self._page = width, styles, SectionPage(self._sections(styles), width, styles)
        return self._page[2]
