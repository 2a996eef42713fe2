"""An answer in full: the choice, with any reason, edited arguments or value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from b4tui.core.approvals.requests import Answer
from b4tui.core.text.json_text import JsonObject

MAX_REASON_CHARS = 10_000


@dataclass(frozen=True)
class FullAnswer:
    choice: Answer
    """For a request that takes a value, "once" gives the value and "deny" gives none."""
    reason: str = ""
    """Why the call is denied, for the model to read."""
    args: JsonObject | None = None
    """The arguments to run the call with, in place of the model's."""
    value: Any = None
    """What `interrupt()` returns."""
