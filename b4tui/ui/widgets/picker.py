"""Choosing one row of a list that may be long. Typing narrows it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widgets import Input

from b4tui.core.text.characters import has_words
from b4tui.ui.rendering.documents import spread
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.dialogs import CANCEL, Dialog
from b4tui.ui.widgets.filter_box import SEARCH_HINT
from b4tui.ui.widgets.row_list import RowList

T = TypeVar("T")

MOST_ROWS = 24
WIDTH = 90
OTHER_ROWS = 10
"""What the screen needs besides the list: margins, the frame, the search and the keys."""


@dataclass(frozen=True)
class Choice(Generic[T]):
    value: T
    group: str
    label: str
    note: str = ""
    chosen: bool = False


class ChoiceList(RowList, Generic[T], can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self.choices: Sequence[Choice[T]] = ()
        self._has_ticks = False

    def show(self, choices: Sequence[Choice[T]]) -> None:
        self.choices = choices
        self._has_ticks = any(choice.chosen for choice in choices)
        self.set_length(len(choices))
        self.move_to(0)

    def draw_row(self, index: int, width: int, styles: ThemeStyles) -> Strip:
        choice = self.choices[index]
        left = [
            Segment("❯" if index == self.cursor else " ", styles.accent),
            Segment(f" {choice.group:12}" if choice.group else " ", styles.muted),
            Segment("✓ " if choice.chosen else "  " * self._has_ticks, styles.accent),
            Segment(choice.label, styles.accent if index == self.cursor else styles.text),
        ]
        return spread(left, [Segment(f"{choice.note} ", styles.muted)], width)


class Picker(Dialog[T]):
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = "Picker DialogKeys { margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
    ]

    def __init__(
        self, title: str, choices: Sequence[Choice[T]], *, verb: str = "choose", text: str = ""
    ) -> None:
        """`text` is the search that it opens with."""
        super().__init__()
        self._heading = title
        self._all = choices
        self._verb = verb
        self._search = Input(text, placeholder=SEARCH_HINT, compact=True)
        self._list: ChoiceList[T] = ChoiceList()
        self._keys = DialogKeys()

    def compose(self) -> ComposeResult:
        with self.frame(self._heading) as frame:
            frame.styles.width = WIDTH
            yield from (self._search, self._list, self._keys)

    def on_mount(self) -> None:
        self.on_resize()
        self._narrow(self._search.value)
        ticked = [index for index, choice in enumerate(self._list.choices) if choice.chosen]
        if len(ticked) == 1 and not self._search.value:
            self._list.move_to(ticked[0])
            self.call_after_refresh(self._list.action_move, 0)  # It scrolls once it has a size.

    def on_resize(self) -> None:
        room = max(self.app.size.height - OTHER_ROWS, 1)
        self._list.styles.height = min(len(self._all), MOST_ROWS, room)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._narrow(event.value)

    def on_input_submitted(self) -> None:
        self.action_choose()

    def on_row_list_clicked(self) -> None:
        self.action_choose()

    def action_choose(self) -> None:
        if self._list.choices:
            self.finish(self._list.choices[self._list.cursor].value)

    def action_move(self, rows: int) -> None:
        self._list.action_move(rows)

    def _narrow(self, text: str) -> None:
        self._list.show([c for c in self._all if has_words(f"{c.group} {c.label}", text)])
        if self._list.choices:
            self._keys.offer(("Enter", self._verb, "choose"), ("↑↓", "move", ""), CANCEL)
        else:
            self._keys.offer(("Nothing matches.", "", ""), CANCEL)
