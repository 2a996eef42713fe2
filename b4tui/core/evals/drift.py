"""Noticing that a model would now be asked something other than what a recorded reply answered.

A reply's `request` is three digests: of the system prompt, of the tools, and of what is new since
the reply before, which is the message or the calls' results. A graph's node may send anything, so
there the third is of all the messages.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Every runtime imports `digest`, and most never read a case.
    from b4tui.core.evals.cases import RecordedReply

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
        for old, new in zip(_all_replies(recorded), _all_replies(actual), strict=False)
        for part, was, now in zip(
            _PARTS, old.request.split("-"), new.request.split("-"), strict=False
        )
        if was and was != now
    }
    return [f"{part} since the replies were recorded." for part in _PARTS if part in changed]


def _all_replies(replies: Iterable[RecordedReply]) -> Iterator[RecordedReply]:
    """The replies, each followed by those of the subagents that it starts."""
    for reply in replies:
        yield reply
        for call in reply.calls:
            yield from _all_replies(call.replies)
