"""A form's field for one of a few words. It is a tab bar that takes the focus."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message

from b4tui.ui.widgets.tab_bar import TabBar


class Chooser(TabBar, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", show=False),
        Binding("right", "step(1)", show=False),
    ]

    class Changed(Message):
        pass

    def __init__(self, labels: Sequence[str], index: int = 0) -> None:
        super().__init__("choose", index)
        self._labels = labels
        self.relabel(labels)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.relabel(self._labels)

    def action_step(self, step: int) -> None:
        self.action_choose((self.index + step) % len(self._labels))

    def action_choose(self, index: int) -> None:
        self.index = index
        self.relabel(self._labels)
        self.post_message(self.Changed())
