"""Reading and shifting times in B4's format."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

from b4tui.core.clock import iso
from b4tui.core.errors import B4Error

DAY_MS = 86_400_000

_AGO = re.compile(r"-([0-9]+)([mhd])")
_AHEAD = re.compile(r"\+([0-9]{1,9})([mhd])")
_UNIT_MS = {"m": 60_000, "h": 3_600_000, "d": DAY_MS}


def parse(time: str) -> datetime:
    """An ISO time, in UTC unless it names another zone. Raises `ValueError`."""
    moment = datetime.fromisoformat(time)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def shift(time: str, milliseconds: float) -> str:
    """`time` moved, stopping at the ends of the calendar."""
    try:
        return iso(parse(time) + timedelta(milliseconds=milliseconds))
    except OverflowError:
        return iso((datetime.max if milliseconds > 0 else datetime.min).replace(tzinfo=UTC))


def elapsed_ms(start: str, end: str) -> float:
    return (parse(end) - parse(start)) / timedelta(milliseconds=1)


def resolve(expression: str, now: str) -> str:
    """The time that an ISO time, or `-30m`, `-12h` or `-7d`, stands for."""
    try:
        if ago := _AGO.fullmatch(expression.strip()):
            return shift(now, -int(ago[1]) * _UNIT_MS[ago[2]])
        return iso(parse(expression.strip()))
    except (ValueError, OverflowError):
        raise B4Error(
            f"invalid time '{expression}': give an ISO time, or an age such as -30m, -12h or -7d."
        ) from None


def resolve_future(expression: str, now: str) -> str:
    """The time that an ISO time, or `+12h` or `+30d`, stands for."""
    if ahead := _AHEAD.fullmatch(expression):
        return shift(now, int(ahead[1]) * _UNIT_MS[ahead[2]])
    try:
        return iso(parse(expression))
    except (ValueError, OverflowError):
        raise B4Error("give an ISO time, or a span such as +12h or +30d") from None
