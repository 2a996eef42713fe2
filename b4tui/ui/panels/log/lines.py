"""The log's lines on screen. The view keeps its place as old ones are dropped."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Sequence

from rich.segment import Segment

from b4tui.supervisor.reporting.log import LogLine
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap
from b4tui.ui.widgets.line_view import LineView, Position, ScreenRow

_ROLES = {"stdout": "muted", "stderr": "warning", "supervisor": "primary", "console": "accent"}


def label(line: LogLine) -> str:
    return f"{time.strftime('%H:%M:%S', time.localtime(line.time))} {line.source:10}"


class LogLines(LineView):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[LogLine] = []

    def show(self, lines: list[LogLine]) -> None:
        if self.top is not None and self.top.entry < len(self.lines):
            serial = self.lines[self.top.entry].serial
            self.top = Position(bisect_left(lines, serial, key=lambda line: line.serial))
        self.lines = lines
        self.redraw()

    def entry_count(self) -> int:
        return len(self.lines)

    def part_count(self, entry: int) -> int:
        return 1

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        line, styles = self.lines[entry], ThemeStyles.of(self.app)
        gutter = Segment(f" {label(line)} ", getattr(styles, _ROLES[line.source]))
        blank = Segment(" " * len(gutter.text), styles.text)
        rows = wrap([Segment(line.text, styles.text)], self.size.width - len(gutter.text) - 1)
        return [ScreenRow((blank if index else gutter,), row) for index, row in enumerate(rows)]
