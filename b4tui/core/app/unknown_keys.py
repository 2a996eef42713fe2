"""Naming the keys of a graph's input or context that the graph does not have."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from b4tui.core.text.suggestion import suggest

CONTEXT_LACKS_KEY = "The graph's context has no key "
INPUT_LACKS_KEY = "The graph's input has no key "
MAX_NAMED_KEYS = 5
MAX_KEY_CHARS = 80


def name_unknown_keys(opening: str, given: Iterable[str], known: Collection[str]) -> str:
    """A line for each of the first unknown keys, with the nearest known one. Empty if none."""
    unknown = [key[:MAX_KEY_CHARS] for key in given if key not in known][:MAX_NAMED_KEYS]
    return "\n".join(
        f'{opening}"{key}". {suggest(key, known) if known else "It takes none."}' for key in unknown
    )
