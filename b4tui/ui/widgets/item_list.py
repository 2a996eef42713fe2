"""A `RowList` of objects, whose cursor stays on its item when the list changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from rich.cells import set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.message import Message
from textual.strip import Strip

from b4tui.core.text import safe
from b4tui.ui.rendering.documents import Line, spread
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.row_list import RowList

T = TypeVar("T")


def column(text: str, width: int, style: Style) -> Segment:
    """Text in exactly `width` cells, and a gap."""
    text = safe.cell(text)
    fitted = set_cell_size(text, width)
    return Segment(f"{fitted}  " if fitted.startswith(text) else f"{fitted[:-1]}…  ", style)


class ItemList(RowList, Generic[T]):
    class Moved(Message):
        """The user has moved the cursor."""

    def __init__(
        self, draw: Callable[[T, int, ThemeStyles], Line], name_of: Callable[[T], Hashable]
    ) -> None:
        super().__init__()
        self.items: Sequence[T] = ()
        self._draw = draw
        self._name_of = name_of

    @property
    def chosen(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T]) -> None:
        if items is not self.items:
            chosen, self.items = self.chosen, items
            self.set_length(len(items))
            if chosen is not None:
                self.point_at(self._name_of(chosen))

    def point_at(self, name: Hashable) -> None:
        places = (place for place, item in enumerate(self.items) if self._name_of(item) == name)
        super().move_to(next(places, self.cursor))

    def move_to(self, index: int) -> None:
        super().move_to(index)
        self.post_message(self.Moved())

    def draw_row(self, index: int, width: int, styles: ThemeStyles) -> Strip:
        line = self._draw(self.items[index], width, styles)
        margin = Segment("▌" if index == self.cursor else " ", styles.primary)
        return spread([margin, *line.left], [*line.right, Segment(" ", styles.text)], width)
