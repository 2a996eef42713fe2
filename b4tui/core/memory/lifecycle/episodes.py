"""The record that a finished run leaves."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

from b4tui.core.memory.b4_formats import ids, times
from b4tui.core.memory.b4_formats.javascript import clip
from b4tui.core.memory.changes import Lookup, commit
from b4tui.core.memory.custom_stores.plain_store import transactional
from b4tui.core.memory.lifecycle.retention import due, prune
from b4tui.core.memory.records import Record, Source
from b4tui.core.memory.store import MemoryStore

INPUT_UNITS = 500
CONTENT_INPUT_UNITS = 80


def episode(
    namespace: str,
    *,
    thread_id: str,
    message: str,
    failed: bool,
    tools: Iterable[str],
    started_at: str,
    finished_at: str,
    ttl_ms: int,
) -> Record:
    """The record of one run. `message` is the last one from the user."""
    outcome, used = "error" if failed else "ok", list(dict.fromkeys(tools))
    duration = max(round(times.elapsed_ms(started_at, finished_at)), 0)
    seconds = Decimal(duration / 1000).quantize(Decimal("0.1"), ROUND_HALF_UP)
    gist = clip(re.sub("\r?\n", " ", message), CONTENT_INPUT_UNITS)
    return Record(
        ids.episode(namespace, thread_id, started_at),
        "episodic",
        namespace,
        f"run {outcome}: {gist} ({len(used)} tools, {seconds}s)",
        {
            "input": clip(message, INPUT_UNITS),
            "outcome": outcome,
            "toolsUsed": used,
            "durationMs": duration,
            "threadId": thread_id,
            "runId": thread_id,
        },
        Source("run", thread_id),
        1,
        (),
        "active",
        finished_at,
        finished_at,
        effective_at=started_at,
        expires_at=times.shift(started_at, ttl_ms),
    )


def record_episode(store: MemoryStore, record: Record, cap: int) -> None:
    """Store an episode, then prune the episodes of that exact namespace."""
    store.put(record)
    target, now = transactional(store), record.created_at
    lookup = Lookup(record.namespace, "episodic")
    commit(target, lambda draft: prune(draft, due(target.find(lookup), now, cap), now))
