"""How far `reflect` has read in a namespace, which B4 keeps only in the insights themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from b4tui.core.memory.b4_formats import ids
from b4tui.core.memory.changes import Draft, Lookup
from b4tui.core.memory.records import Record, Source
from b4tui.core.memory.rows import Row

MARKER_TAG = "reflection-watermark"


def watermark(reflections: Iterable[Record]) -> str:
    """The time up to which records have been reflected on. Empty if none has."""
    marks = (record.data.get("coveredUntil") for record in reflections)
    return max((mark for mark in marks if isinstance(mark, str)), default="")


def marker(namespace: str, covered_until: str, derived_from: Sequence[str], now: str) -> Record:
    """B4's record of a pass that left no insight."""
    return Record(
        ids.empty_pass(namespace, covered_until),
        "reflection",
        namespace,
        "(no insights from this pass)",
        {"coveredUntil": covered_until, "derivedFrom": list(derived_from)},
        Source("tool", "reflect"),
        0,
        (MARKER_TAG,),
        "superseded",
        now,
        now,
        effective_at=now,
    )


def keep_watermarks(draft: Draft, deleted: Iterable[Row], now: str) -> None:
    """Leave a marker where deleting these insights would rewind a watermark. Markers may go."""
    insights: dict[str, list[Record]] = {}
    for row in deleted:
        if row.kind == "reflection" and row.readable and MARKER_TAG not in row.record.tags:
            insights.setdefault(row.namespace, []).append(row.record)
    for namespace, gone in insights.items():
        last = max(gone, key=lambda insight: watermark([insight]))
        mark = watermark([last])
        stored = draft.store.find(Lookup(namespace, "reflection"))
        holders = (record for record in stored if watermark([record]) >= mark)
        if mark and not any(draft.row(record.id) for record in holders):
            draft.put(marker(namespace, mark, last.derived_from, now))
