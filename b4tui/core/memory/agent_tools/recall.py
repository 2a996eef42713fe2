"""What the agent is told: the `recall` tool's answer, and the index in its prompt."""

from __future__ import annotations

from collections.abc import Sequence

from b4tui.core.memory.b4_formats.javascript import clip
from b4tui.core.memory.records import Record
from b4tui.core.memory.store import MemoryStore, Search

INDEX_HEADING = "# Long-Term Memory"
INDEX_UNITS = 80

_INDEX_ADVICE = (
    "These are only the openings of your latest memories. "
    "Call `recall({ query })` to read one in full before you act on it."
)


def recall_text(records: Sequence[Record]) -> str:
    return "\n".join(f"{r.id}: {r.content}" for r in records) or "(no memories found)"


def index_records(store: MemoryStore, namespace: str, max_entries: int, now: str) -> list[Record]:
    return store.search(Search(namespace, limit=max_entries, now=now)) if max_entries else []


def index_line(record: Record) -> str:
    return f"- {record.id}: {clip(record.content, INDEX_UNITS)}"


def index_text(records: Sequence[Record]) -> str:
    """A fragment of the system prompt; empty if there is nothing to list."""
    lines = "\n".join(map(index_line, records))
    return lines and f"{INDEX_HEADING}\n\n{_INDEX_ADVICE}\n\n{lines}"
