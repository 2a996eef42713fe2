"""The space that one run of 200 reads of a 4 KB file takes, against LangGraph's own savers."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.table import Figure
from tests.support import long_run
from tests.support.apps import write_app
from tests.support.postgres import Server

READS = 200

_THEIR_FILE = """
import sqlite3
from pathlib import Path
from langgraph.checkpoint.sqlite import SqliteSaver
path = Path(__file__).parent / ".b4/checkpoints.py.sqlite"
path.parent.mkdir(exist_ok=True)
config = {"checkpointer": SqliteSaver(sqlite3.connect(path, check_same_thread=False))}
"""
_THEIR_TABLES = """
import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
config = {{"checkpointer": PostgresSaver(psycopg.connect({url!r}, autocommit=True))}}
config["checkpointer"].setup()
"""


def _measure(files: dict[str, str], url: str | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        app = write_app(Path(folder), long_run.FILES | files)
        stored = partial(long_run.table_bytes, url) if url else partial(long_run.file_bytes, app)
        began = time.process_time()
        sizes = asyncio.run(long_run.read_often(app, READS, stored, 0.25))
        return {**vars(sizes), "cpu": time.process_time() - began}


def _compared(store: str, ours: dict[str, float], theirs: dict[str, float]) -> Iterator[Figure]:
    def against(work: str, key: str, unit: str, scale: float) -> Figure:
        other = ("LangGraph's saver", theirs[key] / scale)
        return Figure(f"{store}: {work}", ours[key] / scale, unit, other)

    own_size = ("the thread", ours["thread"] / 1e6)
    yield Figure(f"{store}: most space taken", ours["peak"] / 1e6, "MB", own_size, most=4)
    both = (ours["peak"] + ours["records"]) / 1e6
    yield Figure(f"{store}: with the records of its calls", both, "MB", own_size, most=10)
    yield against("most space taken", "peak", "MB", 1e6)
    yield against("space after the delete", "deleted", "MB", 1e6)
    yield against("the run's CPU time", "cpu", "s", 1)


def figures() -> Iterator[Figure]:
    yield from _compared("SQLite", _measure({}), _measure({"b4.config.py": _THEIR_FILE}))
    if shutil.which("initdb"):
        with Server.running() as server:
            ours, theirs = server.new_database(), server.new_database()
            yield from _compared(
                "Postgres",
                _measure(long_run.on_postgres(ours), ours),
                _measure({"b4.config.py": _THEIR_TABLES.format(url=theirs)}, theirs),
            )
