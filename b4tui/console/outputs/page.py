"""A piece of an output, ready to draw."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from b4tui.console.outputs.forms import Mark

PART_CHARS = 4_000
LONG_JSON_LINE = 200

_PART = re.compile(rf".{{0,{PART_CHARS}}}+(?:\n|\Z)|.{{1,{PART_CHARS}}}[ ,]|.{{{PART_CHARS}}}")
# A long string, such as a command's output, is easier to read with a row for each of its lines.
_JSON_PART = re.compile(
    rf"(?<![^\n]).{{0,{LONG_JSON_LINE}}}+\n"
    rf'|(?:[^\\\n]|\\[^n]){{0,{PART_CHARS // 2}}}+\\n(?!")|{_PART.pattern}'
)


class PagePosition(NamedTuple):
    page: int
    offset: int = 0
    """In the page's text."""


class OutputPage:
    """Safe text in parts. A part is a line, or a stretch of one that is too long to lay out."""

    def __init__(self, text: str, mark: Mark, *, is_json: bool) -> None:
        self.text = text
        self.mark = mark
        self._starts, self._lines = array("I"), array("Q")
        line = mark.line
        for part in (_JSON_PART if is_json else _PART).finditer(text):
            if part[0]:
                self._starts.append(part.start())
                self._lines.append(line)
                line += part[0].endswith("\n")

    def __len__(self) -> int:
        return len(self._starts)

    def span(self, part: int) -> tuple[int, int]:
        """Where the part is in the text, less its line end."""
        end = self._starts[part + 1] if part + 1 < len(self) else len(self.text)
        return self._starts[part], end - (self.text[end - 1] == "\n")

    def line(self, part: int) -> int:
        return self._lines[part]

    def starts_line(self, part: int) -> bool:
        return self._lines[part] != self._lines[part - 1] if part else not self.mark.mid_line

    def part_at(self, offset: int) -> int:
        return max(bisect_right(self._starts, offset) - 1, 0)

    def offset_of(self, line: int) -> int:
        """The offset of a line's start, or of the last line's if the page ends before it."""
        return self._starts[bisect_left(self._lines, min(line, self._lines[-1]))] if self else 0
