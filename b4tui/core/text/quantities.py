"""Quantities as people read them."""

from __future__ import annotations

import math
from datetime import UTC, datetime

_AGE_UNITS = (("y", 365 * 86_400), ("w", 7 * 86_400), ("d", 86_400), ("h", 3_600), ("m", 60))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def age(iso_time: str) -> str:
    """How long ago, in a few cells: `now`, `5m`, `3d`."""
    try:
        seconds = (datetime.now(UTC) - datetime.fromisoformat(iso_time)).total_seconds()
    except (TypeError, ValueError):
        return ""
    return next(
        (f"{seconds // size:.0f}{unit}" for unit, size in _AGE_UNITS if seconds >= size), "now"
    )


def countdown(seconds: float) -> str:
    """Time that is left, in its two largest units: `45 s`, `4 min 10 s`, `2 d 3 h`."""
    rest = max(0, math.ceil(seconds))
    parts: list[str] = []
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        number, rest = divmod(rest, size)
        if number or parts:
            parts.append(f"{number} {unit}" if number else "")
    return " ".join(parts[:2]).strip() or "0 s"


def local_time(iso_time: str) -> str:
    try:
        return f"{datetime.fromisoformat(iso_time).astimezone():%Y-%m-%d %H:%M}"
    except (TypeError, ValueError, OverflowError):
        return ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: float) -> str:
    """Bytes, in the binary units that B4 states its limits in."""
    for unit in ("B", "KiB", "MiB"):
        if number < 1024:
            return f"{number:,.{0 if unit == 'B' or number == int(number) else 1}f} {unit}"
        number /= 1024
    return f"{number:,.1f} GiB"
