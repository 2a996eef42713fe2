"""Record ids, which B4 derives from what a record says."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from b4tui.core.memory.b4_formats.javascript import stringify
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject


def remembered(namespace: str, data: JsonObject, *occasion: str) -> str:
    """A fact's id. An `occasion`, such as the time, tells records of the same data apart."""
    return _id("memory_", namespace, stringify(data), *occasion)


def episode(namespace: str, source_id: str, started_at: str) -> str:
    return _id("memory_ep_", namespace, source_id, started_at)


def summary(namespace: str, since: str, until: str, source_ids: Sequence[str]) -> str:
    return _id("memory_sum_", namespace, since, until, ",".join(source_ids))


def insight(namespace: str, covered_until: str, text: str) -> str:
    return _id("memory_rfl_", namespace, covered_until, text)


def empty_pass(namespace: str, covered_until: str) -> str:
    return _id("memory_rfl_pass_", namespace, covered_until)


def _id(prefix: str, *parts: str) -> str:
    text = well_formed("|".join(parts))
    return prefix + hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()[:16]
