"""An agent's plan: a list of `{content, status}`, which a route's `plan.md` starts off."""

from __future__ import annotations

import re

from b4tui.core.text.json_text import JsonObject

PLAN_FILE = "plan.md"
MAX_PLAN_BYTES = 64 * 1024

_CHECKBOX = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+\[(\s|[xX])\]\s+(\S.*)")


def parse_plan(markdown: str) -> list[JsonObject]:
    """The checklist's items. Any other line is prose."""
    items = filter(None, map(_CHECKBOX.fullmatch, markdown.splitlines()))
    return [
        {"content": item[2].strip(), "status": "pending" if item[1].isspace() else "completed"}
        for item in items
    ]
