"""Reviewing beside a writer that, like B4, waits for no lock."""

from __future__ import annotations

import multiprocessing
import random
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from unittest import mock

from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.stores import Stores
from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.memory.agent_tools.remember import proposal
from b4tui.core.memory.rows import Row
from b4tui.core.memory.sqlite import sqlite_store
from b4tui.core.memory.sqlite.tables import MemoryDatabase, insert_rows
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets

NAMESPACE = "workspace=desk|route=/benchmark"


def review_beside_writer(app: App, seconds: float, writes_a_second: float) -> dict[str, float]:
    """Approves and undoes without a pause. A failure on our side raises."""
    held: list[float] = []
    apply = sqlite_store.apply_staged

    def timed(connection: sqlite3.Connection) -> None:
        began = time.perf_counter()
        apply(connection)
        held.append(1000 * (time.perf_counter() - began))

    with (
        Stores(app) as stores,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        mock.patch.object(sqlite_store, "apply_staged", timed),
    ):
        memory_service = MemoryService.open(stores, JournalFile.of_app(app, Secrets()))
        candidates = memory_service.candidates()
        writer = pool.submit(_write, MemoryDatabase.of_app(app).path, seconds, writes_a_second)
        while not writer.done():
            memory_service.approve([random.choice(candidates).id])
            memory_service.undo(memory_service.plan_undo())
        writes, refused = writer.result()
        memory_service.forget(
            [r.id for r in memory_service.candidates() if r.namespace == NAMESPACE]
        )
    return {
        "our changes": len(held),
        "lock held, median ms": median(held),
        "its writes": writes,
        "its writes refused": refused,
    }


def _write(path: Path, seconds: float, rate: float) -> tuple[int, int]:
    """A statement at a time, with no transaction and no busy timeout."""
    connection = sqlite3.connect(path, timeout=0, isolation_level=None)
    connection.execute("PRAGMA synchronous = NORMAL")
    writes, refused, end = 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(random.expovariate(rate))
        writes += 1
        data = {"subject": f"customer {writes}", "predicate": "plan", "value": now_iso()}
        try:
            insert_rows(connection, [Row.of(proposal("semantic", NAMESPACE, data, now_iso()))])
        except sqlite3.OperationalError:
            refused += 1
    return writes, refused
