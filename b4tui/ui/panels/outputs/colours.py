"""The colours of one part of a page: JSON's tokens, and the matches of a search."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from rich.segment import Segment
from rich.style import Style

from b4tui.console.outputs.forms import STRING
from b4tui.console.outputs.page import OutputPage
from b4tui.ui.rendering.styles import ThemeStyles

# Pygments cannot start inside a string, and a part of a long line often does.
_TOKEN = re.compile(rf"(?P<primary>{STRING}(?=:))|(?P<success>{STRING})|(?P<warning>[\w.+-]+)")

Tint = tuple[int, int, Style]


def json_tints(page: OutputPage, part: int, styles: ThemeStyles) -> Iterator[Tint]:
    start, end = page.span(part)
    line = page.text.rfind("\n", 0, start) + 1
    quote = '"' if line == 0 and page.mark.in_string else ""
    shift = line - len(quote)
    for token in _TOKEN.finditer(quote + page.text[line:end]):
        yield token.start() + shift, token.end() + shift, getattr(styles, str(token.lastgroup))


def tinted(page: OutputPage, part: int, plain: Style, tints: list[Tint]) -> list[Segment]:
    """Each tint is a stretch of the page's text, and covers those before it."""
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
