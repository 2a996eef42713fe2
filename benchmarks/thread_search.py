"""A search of 5,000 threads, in the console and on the command line.

The newest threads are real runs, which the first search reads. To keep the group short, the older
ones are put straight into the index, with 8 KB of text each.
"""

from __future__ import annotations

import asyncio
import random
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from b4tui.console.journal.text_index import ThreadText
from b4tui.console.session.target import Target
from b4tui.console.threads.indexed_search import IndexedSearch
from b4tui.core.app.folder import App
from b4tui.core.memory.b4_formats.times import shift
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.thread_store import SqliteThreadStore, Thread
from benchmarks.apps import command_ms, python_app
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, Terminal
from tests.support.runtime import Runtime

THREADS, REAL_THREADS = 5_000, 100
ROUNDS = 5
# What is searched for, and what shows beside it in a row.
SEARCHES = {
    "a word in every thread": ("invoice", "overdue"),
    "a word in the oldest": ("zeppelin", "moored"),
}


def figures() -> Iterator[Figure]:
    app = python_app()
    asyncio.run(_run_threads(app))
    _add_old_threads(app)
    began = time.perf_counter()
    subprocess.run(
        [B4TUI, "threads", "search", "x y"], cwd=app.root, capture_output=True, check=True
    )
    work = f"`threads search` that starts a runtime and reads {REAL_THREADS} new threads"
    yield Figure(work, (time.perf_counter() - began) * 1000, "ms")
    yield Figure(
        "`--help`, which any command takes at least", command_ms(app, B4TUI, "--help"), "ms"
    )
    for name, (word, _) in SEARCHES.items():
        first = median(_first_line_ms(app, word) for _ in range(ROUNDS))
        yield Figure(f"`threads search`, first rows for {name}", first, "ms", most=100)
    with Terminal([B4TUI], app.root) as terminal:
        terminal.wait_for("ready")
        for name, search in SEARCHES.items():
            yield Figure(
                f"Console, first rows for {name}", _rows_ms(terminal, *search), "ms", most=100
            )
    (app.root / "src/middleware.py").write_text("def handle(request):\n    return None\n")
    with Terminal([B4TUI], app.root) as terminal:
        terminal.wait_for("ready")
        first = _rows_ms(terminal, "invoice", "overdue")
        yield Figure(
            "Console, first rows where the runtime decides who sees", first, "ms", most=100
        )
    for file in (app.root / "src/middleware.py", *app.console_dir.glob("search.sqlite*")):
        file.unlink()
    with Terminal([B4TUI], app.root) as terminal:
        terminal.wait_for("ready")
        first = _rows_ms(terminal, "invoice", "overdue", rounds=1)
        yield Figure("Console, first rows of the first search, with no index", first, "ms")


async def _run_threads(app: App) -> None:
    async with Runtime.serving(app) as runtime:
        for number in range(REAL_THREADS):
            await runtime.send("This invoice is overdue.", thread=f"new-{number}")


def _add_old_threads(app: App) -> None:
    chance, target = random.Random(0), Target(app)
    words = [
        "".join(chance.choices("etaoinshrdlucmpz", k=chance.randint(2, 9))) for _ in range(9000)
    ]
    odds = [1 / rank for rank in range(1, len(words) + 1)]
    sentences = [" ".join(chance.choices(words, odds, k=60)) for _ in range(2000)]
    times = [shift("2026-01-01T00:00:00.000Z", 1000 * n) for n in range(THREADS - REAL_THREADS)]
    threads = [Thread(f"old-{n}", at, at, {}, "idle") for n, at in enumerate(times)]
    with SqliteThreadStore(app).database.transaction() as connection:
        rows = ((t.thread_id, t.created_at, t.updated_at) for t in threads)
        insert = """INSERT INTO threads VALUES (?, ?, ?, '{"route":"/chat#agent"}', 'idle')"""
        connection.executemany(insert, rows)
    journal = target.journal(Secrets())
    version_of = IndexedSearch(target, journal, None, "").version_of

    def text(thread: Thread) -> ThreadText:
        last = "The zeppelin is moored." if thread is threads[0] else "That invoice is overdue."
        blocks = [*chance.choices(sentences, k=20), last]
        return ThreadText(thread.thread_id, version_of(thread) or "", True, blocks)

    journal.text_index.store([*map(text, threads)])


def _first_line_ms(app: App, word: str) -> float:
    began, command = time.perf_counter(), [B4TUI, "threads", "search", word]
    with subprocess.Popen(command, cwd=app.root, stdout=subprocess.PIPE) as process:
        assert process.stdout
        assert process.stdout.readline()
        took = (time.perf_counter() - began) * 1000
        process.kill()
    return took


def _rows_ms(terminal: Terminal, word: str, shown: str, rounds: int = 3) -> float:
    times = []
    for _ in range(rounds):
        terminal.settle()
        terminal.press_ms("\x06", "all threads")
        terminal.type(word)
        terminal.settle()
        times.append(terminal.press_ms("\t", shown))
        for _ in ("the list", "the search box"):
            terminal.press_ms("\x1b")
            terminal.settle()
    return median(times)
