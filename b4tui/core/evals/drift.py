"""Noticing that a model would now be asked something other than what a recorded reply answered.

A reply's `request` is three digests: of the system prompt, of the tools, and of what is new since
the reply before, which is the message or the calls' results.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from b4tui.core.evals.cases import RecordedReply, all_replies

_PARTS = (
    "The system prompt has changed",
    "The tools' names, descriptions or parameters have changed",
    "A message or a tool's result has changed",
)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def drift_between(recorded: Iterable[RecordedReply], actual: Iterable[RecordedReply]) -> list[str]:
    """A sentence for each part of the requests that differs."""
    changed = {
        part
        for old, new in zip(all_replies(recorded), all_replies(actual), strict=False)
        for part, was, now in zip(
            _PARTS, old.request.split("-"), new.request.split("-"), strict=False
        )
        if was and was != now
    }
    return [f"{part} since the replies were recorded." for part in _PARTS if part in changed]
