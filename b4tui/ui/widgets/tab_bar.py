"""The tab bar: of the console's panels, of each panel's views, and of a form's choices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message
from textual.style import Style

from b4tui.ui.widgets.bar import Bar, Span, clickable


class TabBar(Bar):
    """The chosen tab is in brackets, so that it shows without colour too."""

    def __init__(self, action: str, index: int = 0) -> None:
        """A click on a tab runs `action`, with that tab's index."""
        super().__init__()
        self.index = index
        self._action = action

    def relabel(self, labels: Sequence[str], note: Sequence[Span] = ()) -> None:
        spans: list[Span] = []
        crowded = 0 < self.size.width < sum(len(label) + 2 for label in labels)
        for index, label in enumerate(labels):
            chosen = index == self.index
            look = Style(bold=chosen, dim=not chosen, reverse=chosen and self.has_focus)
            text = f"[{label}]" if chosen else f" {label}" if crowded else f" {label} "
            spans.append((text, look + clickable(f"{self._action}({index})")))
        self.show(spans, note, keep="left")


def counted(title: str, number: int) -> str:
    return f"{title} {number}" if number else title


class Chooser(TabBar, can_focus=True):
    """A form's field for one of a few words."""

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
