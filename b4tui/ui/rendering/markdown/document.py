"""Markdown that grows at its end, and is drawn one small part at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from textual.strip import Strip

from b4tui.ui.rendering.markdown.blocks import render_part
from b4tui.ui.rendering.markdown.splitter import MarkdownPart, MarkdownSplitter
from b4tui.ui.rendering.styles import ThemeStyles


class _Drawn(NamedTuple):
    part: MarkdownPart
    rows: Sequence[Strip]


class MarkdownDocument:
    """A part is a top-level block or list item, or a bounded slice of a long one.

    Only the last part changes, and the number of parts never falls.
    """

    def __init__(self) -> None:
        self._splitter = MarkdownSplitter()
        self._unread: list[str] = []
        self._look: tuple[int, ThemeStyles] | None = None
        self._drawn: dict[int, _Drawn] = {}

    def append(self, text: str) -> None:
        """Add text that is already printable. No work is done until a part is asked for."""
        self._unread.append(text)

    def __len__(self) -> int:
        if self._unread:
            self._splitter.feed("".join(self._unread))
            self._unread.clear()
        return len(self._splitter.finished) + 1

    def lines(self, part: int, width: int, styles: ThemeStyles) -> Sequence[Strip]:
        """A part's rows, each at most `width` cells. A document with no text has no rows."""
        last = len(self) - 1
        part = range(last + 1)[part]
        source = self._splitter.tail() if part == last else self._splitter.finished[part]
        if self._look != (width, styles):
            self._look, self._drawn = (width, styles), {}
        drawn = self._drawn.get(part)
        if drawn is None or drawn.part != source:
            drawn = self._drawn[part] = _Drawn(source, render_part(source, width, styles))
        return drawn.rows
