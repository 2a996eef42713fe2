"""The values and helpers that the contracts share."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from b4tui.core.memory.b4_formats.times import shift

T = TypeVar("T")

NOW = "2026-01-02T03:04:05.678Z"
CALLERS = 8
AWKWARD = 'it\'s "50%" {a,b} \\u0000 %s ? \x00 \x010000 \n 日本語 🙂'
"""Text that quoting, patterns or encodings could spoil. A tool's output can be anything."""
LONE_SURROGATE = "\ud83d"


def at(seconds: float) -> str:
    return shift(NOW, 1000 * seconds)


def all_at_once(call: Callable[[int], T]) -> list[T]:
    """The results of `call(0)`, `call(1)` and so on, from threads that start together."""
    start = threading.Barrier(CALLERS)

    def when_ready(number: int) -> T:
        start.wait()
        return call(number)

    with ThreadPoolExecutor(CALLERS) as threads:
        return list(threads.map(when_ready, range(CALLERS)))
