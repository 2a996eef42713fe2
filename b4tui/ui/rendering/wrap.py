"""Styled text broken into rows of a given width."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, split_graphemes
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

TAB_SIZE = 4

# A line's "shape" has one character for each cell, so that string searches find the breaks.
_NARROW, _WIDE, _WIDE_REST = "x", "\x01", "\x02"
_SPACES = re.compile(" *")
# Both pass over a row's indentation, since a break there would gain nothing.
_TO_LAST_SPACE = re.compile(r" *+.+ ")
_TO_LAST_SYMBOL = re.compile(r" *+.+\W", re.ASCII)
_TOO_WIDE = "…"


def wrap(segments: Iterable[Segment], width: int, *, words: bool = True) -> list[Strip]:
    """Rows of at most `width` cells, at least one. The text must already be printable.

    With `words`, rows break at spaces, which are dropped there, and beside wide characters.
    Without, as for code, they keep every space, and break after one, or else after a symbol.
    """
    width = max(width, 1)
    rows: list[Strip] = []
    for line in _lines(segments):
        text = "".join([segment.text for segment in line])
        if text.isascii() and len(text) <= width:
            rows.append(Strip(line, len(text)))
            continue
        shape, offsets = (text, range(len(text) + 1)) if text.isascii() else _shape(line)
        spans = ((offsets[start], offsets[end]) for start, end in _breaks(shape, width, words))
        rows.extend(_fitted(row, width) for row in _slices(line, spans))
    return rows


def _lines(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    line: list[Segment] = []
    for text, style, _ in segments:
        for index, piece in enumerate(text.split("\n")):
            if index:
                yield _without_tabs(line)
                line = []
            if piece:
                line.append(Segment(piece, style or Style.null()))
    yield _without_tabs(line)


def _without_tabs(line: list[Segment]) -> list[Segment]:
    if not any("\t" in segment.text for segment in line):
        return line
    expanded, column = [], 0
    for text, style, _ in line:
        pieces = []
        for index, piece in enumerate(text.split("\t")):
            padding = TAB_SIZE - column % TAB_SIZE if index else 0
            pieces.append(" " * padding + piece)
            column += padding + cell_len(piece)
        expanded.append(Segment("".join(pieces), style))
    return expanded


def _shape(line: list[Segment]) -> tuple[str, Sequence[int]]:
    """The line's shape, and the offset in its text at which each cell, and the end, falls."""
    cells: list[str] = []
    offsets: list[int] = []
    position = 0
    for text, _, _ in line:
        for start, end, size in split_graphemes(text)[0]:
            if size == 1:
                cells.append(text[start] if text[start:end].isascii() else _NARROW)
            elif size:
                cells.append(_WIDE + _WIDE_REST * (size - 1))
            offsets += [position + start] * size
        position += len(text)
    return "".join(cells), [0, *offsets[1:], position]


def _breaks(shape: str, width: int, words: bool) -> Iterator[tuple[int, int]]:
    """The first and past-the-last cell of each row."""
    start = 0
    while len(shape) - start > width:
        end = start + width
        while end > start and shape[end] == _WIDE_REST:
            end -= 1
        if end == start:
            end += 1 + shape.startswith(_WIDE_REST, start + 1)
        elif words:
            end = _word_end(shape, start, end)
        else:
            end = _token_end(shape, start, end)
        yield start, end
        start = spaces.end() if words and (spaces := _SPACES.match(shape, end)) else end
    if start < len(shape) or not shape:
        yield start, len(shape)


def _word_end(shape: str, start: int, edge: int) -> int:
    last_break = max(
        shape.rfind(" ", start, edge + 1),
        shape.rfind(_WIDE, start, edge + 1),
        shape.rfind(_WIDE_REST, start, edge) + 1,
    )
    kept = len(shape[start:last_break].rstrip(" ")) if last_break > start else 0
    return start + kept if kept else edge


def _token_end(shape: str, start: int, edge: int) -> int:
    if shape[edge] in (" ", _WIDE):
        return edge
    kept = _TO_LAST_SPACE.match(shape, start, edge) or _TO_LAST_SYMBOL.match(shape, start, edge)
    return kept.end() if kept else edge


def _slices(line: list[Segment], spans: Iterable[tuple[int, int]]) -> Iterator[list[Segment]]:
    index = position = 0
    for start, end in spans:
        row = []
        while index < len(line) and position < end:
            text, style, _ = line[index]
            if piece := text[max(start - position, 0) : end - position]:
                row.append(Segment(piece, style))
            if position + len(text) > end:
                break
            index, position = index + 1, position + len(text)
        yield row


def _fitted(row: list[Segment], width: int) -> Strip:
    strip = Strip(row)
    # A wide character cannot be drawn in a single column.
    if width == 1 and strip.cell_length > 1:
        return Strip([Segment(_TOO_WIDE, row[0].style)], 1)
    return strip
