"""The tab bar: of the console's panels, and of each panel's views."""

from __future__ import annotations

from collections.abc import Sequence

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
        for index, label in enumerate(labels):
            chosen = index == self.index
            look = Style(bold=chosen, dim=not chosen, reverse=chosen and self.has_focus)
            text = f"[{label}]" if chosen else f" {label} "
            spans.append((text, look + clickable(f"{self._action}({index})")))
        self.show(spans, note, keep="left")


def counted(title: str, number: int) -> str:
    return f"{title} {number}" if number else title
