"""Tables: aligned columns that wrap, or one record after another where they cannot fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.segment import Segment
from textual.strip import Strip

from b4tui.ui.rendering.markdown.inline import BOLD, render_inline
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap

_Cell = Sequence[Segment]

_BORDER = re.compile(r"(?<!\\)\|")
_OUTER_BORDERS = re.compile(r"^\||(?<!\\)\|$")
_DIVIDER = " │ "
_MIN_COLUMN = 6
_MAX_SLACK = 12


def render_table(
    source: str, width: int, styles: ThemeStyles, *, hidden: int, continued: bool
) -> list[Strip]:
    """Draw a table, or a slice of one. Its first `hidden` lines only set the column widths."""
    header_line, delimiter_line, *lines = source.split("\n")
    alignments = _split(delimiter_line)

    def cells(line: str, *, bold: bool = False) -> list[_Cell]:
        base = styles.text + BOLD if bold else styles.text
        return [render_inline(text, base, styles) for text in _split(line, len(alignments))]

    header, body = cells(header_line, bold=True), [cells(line) for line in lines]
    sample, shown = (body[: hidden - 2], body[hidden - 2 :]) if hidden > 1 else (body, body)
    needs = [max(map(_cell_width, column)) for column in zip_longest(header, *sample, fillvalue=())]
    room = width - len(_DIVIDER) * (len(needs) - 1)
    if sum(min(need, _MIN_COLUMN) for need in needs) > room:
        return _records(header, shown, width, styles, first=not hidden)
    if hidden or continued:
        # Rows that have not been seen must fit these columns too.
        slack = min(max(room - sum(needs), 0) // len(needs), _MAX_SLACK)
        needs = [need + slack for need in needs]
    widths = _share(needs, room)
    rows = []
    if not hidden:
        rows += _row(header, widths, alignments, styles)
        rows.append(Strip([Segment("─┼─".join("─" * size for size in widths), styles.faint)]))
    for row in shown:
        rows += _row(row, widths, alignments, styles)
    return rows


def _split(line: str, columns: int = 0) -> list[str]:
    """A row's cells. Any past the last column stay in it."""
    inner = _OUTER_BORDERS.sub("", line.strip())
    texts = [inner] if columns == 1 else _BORDER.split(inner, maxsplit=max(columns - 1, 0))
    return [text.strip().replace("\\|", "|").replace("\t", " ") for text in texts]


def _cell_width(cell: _Cell) -> int:
    return max(sum(cell_len(segment.text) for segment in cell), 1)


def _share(needs: list[int], room: int) -> list[int]:
    """Narrow columns get what they need; the wide ones share the rest evenly."""
    widths = needs.copy()
    for done, column in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        widths[column] = min(needs[column], room // (len(needs) - done))
        room -= widths[column]
    return widths


def _row(
    cells: list[_Cell], widths: list[int], alignments: list[str], styles: ThemeStyles
) -> list[Strip]:
    columns = [wrap(cells[i] if i < len(cells) else (), size) for i, size in enumerate(widths)]
    rows = []
    for pieces in zip_longest(*columns, fillvalue=Strip([], 0)):
        segments: list[Segment] = []
        for piece, size, alignment in zip(pieces, widths, alignments, strict=False):
            spare = size - piece.cell_length
            left = (spare // 2 if alignment[0] == ":" else spare) if alignment[-1] == ":" else 0
            segments += [
                Segment(" " * left, styles.text),
                *piece,
                Segment(" " * (spare - left), styles.text),
                Segment(_DIVIDER, styles.faint),
            ]
        rows.append(Strip([segment for segment in segments[:-2] if segment.text]))
    return rows


def _records(
    header: list[_Cell], body: list[list[_Cell]], width: int, styles: ThemeStyles, *, first: bool
) -> list[Strip]:
    rows = []
    # Names that no record has a value for would otherwise never be seen.
    if first and max(map(len, body), default=0) < len(header):
        divider = Segment(_DIVIDER, styles.faint)
        rows += wrap([segment for name in header for segment in (divider, *name)][1:], width)
    for record in body:
        if rows or not first:
            rows.append(Strip([Segment("─" * width, styles.faint)], width))
        for name, value in zip(header, record, strict=False):
            rows += wrap([*name, Segment(": ", styles.muted), *value], width)
    return rows
