"""One of a few words, all in view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message
from textual.style import Style

from b4tui.ui.widgets.bar import Bar, Span, clickable


class Chooser(Bar, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", show=False),
        Binding("right", "step(1)", show=False),
    ]

    class Changed(Message):
        pass

    def __init__(self, labels: Sequence[str], index: int = 0, *, focusable: bool = True) -> None:
        super().__init__()
        self.can_focus = focusable
        self.index = index
        self.relabel(labels)

    def relabel(self, labels: Sequence[str]) -> None:
        self._labels = labels
        spans: list[Span] = []
        for index, label in enumerate(labels):
            chosen = index == self.index
            look = Style(bold=chosen, dim=not chosen, reverse=chosen and self.has_focus)
            text = f"[{label}]" if chosen else f" {label} "
            spans.append((text, look + clickable(f"choose({index})")))
        self.show(spans)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.relabel(self._labels)

    def action_step(self, step: int) -> None:
        self.action_choose((self.index + step) % len(self._labels))

    def action_choose(self, index: int) -> None:
        self.index = index
        self.relabel(self._labels)
        self.post_message(self.Changed())
