"""JSON as B4 writes it."""

from __future__ import annotations

import json
import re
from typing import Any

JsonObject = dict[str, Any]
MAX_NESTING = 100

_SURROGATE = re.compile("[\ud800-\udfff]")
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def dump_json(value: Any, *, indent: int | None = None) -> str:
    """Encode like `JSON.stringify`: compact, non-ASCII as it is, lone surrogates escaped."""
    if indent is not None and is_shallow(value):  # Indenting recurses.
        text = json.dumps(value, ensure_ascii=False, indent=indent)
    else:
        text = _COMPACT.encode(value)
    if text.isascii():
        return text
    return _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def is_shallow(value: Any, levels: int = MAX_NESTING) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(is_shallow(item, levels - 1) for item in items)
