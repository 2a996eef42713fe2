"""JSON as B4 writes it."""

from __future__ import annotations

import json
import re
from typing import Any

JsonObject = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


def dump_json(value: Any, *, indent: int | None = None) -> str:
    """Encode like `JSON.stringify`: compact, non-ASCII as it is, lone surrogates escaped."""
    separators = (",", ":") if indent is None else None
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    return _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
