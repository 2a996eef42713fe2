"""The runtime's output and the supervisor's own events, bounded and safe to show."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from b4tui.core.text import safe

MAX_LINES = 5_000
MAX_LINE_LENGTH = 2_000


@dataclass(frozen=True)
class LogLine:
    time: float
    source: str  # "stdout" or "stderr" of the runtime, "supervisor" or "console"
    text: safe.Text
    serial: int


class RuntimeLog:
    """The latest lines, oldest first."""

    def __init__(self) -> None:
        self.total = 0
        """How many lines there have been, those that were dropped included."""
        self._lines: deque[LogLine] = deque(maxlen=MAX_LINES)

    def add(self, source: str, text: str) -> LogLine:
        line = LogLine(time.time(), source, safe.prose(text, MAX_LINE_LENGTH), self.total)
        self.total += 1
        self._lines.append(line)
        return line

    def __iter__(self) -> Iterator[LogLine]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)
