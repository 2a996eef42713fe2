"""The JavaScript behaviour that B4's ids, comparisons and limits depend on."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

from b4tui.core.text.json_text import dump_json

_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_MAX_ARRAY_INDEX = 2**32 - 2


def stringify(value: Any) -> str:
    """`JSON.stringify` to the letter, its key order and its spelling of numbers included."""
    if isinstance(value, dict):
        items = sorted(((str(key), item) for key, item in value.items()), key=_key_position)
        return "{" + ",".join(f"{dump_json(key)}:{stringify(item)}" for key, item in items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(stringify, value)) + "]"
    return _number(value) if isinstance(value, float) else dump_json(value)


def clip(text: str, units: int) -> str:
    """The first UTF-16 `units` of `text`, less any half of a character."""
    return text[:units].encode("utf-16-le", "replace")[: 2 * units].decode("utf-16-le", "ignore")


def _key_position(item: tuple[str, Any]) -> float:
    key = item[0]
    return int(key) if _ARRAY_INDEX.fullmatch(key) and int(key) <= _MAX_ARRAY_INDEX else math.inf


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "null"
    if value == 0:
        return "0"
    digits = Decimal(repr(value)).normalize()
    return format(digits, "f" if 1e-6 <= abs(value) < 1e21 else "e")
