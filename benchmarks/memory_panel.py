"""The Memory panel and commands on a large store.

    python -m benchmarks.memory_panel [--size 100000] [--app DIR]

`--app` keeps the generated app in DIR, and uses it again if it is there.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import select
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from b4tui.console.memory.model import MemoryModel
from b4tui.console.memory.view import View
from b4tui.console.services import Services
from b4tui.console.target import Target
from b4tui.core.app import App
from b4tui.core.memory.database import MemoryDatabase
from b4tui.core.secrets import Secrets
from benchmarks.memory_data import COMMON_WORD, RARE_WORD, write_store
from tests.support.apps import write_app
from tests.support.terminal import Terminal, run

ROUNDS = 5
F5, END = "\x1b[15~", "\x1b[F"

QUERIES = {
    "first page": "",
    "filter by kind": "kind:episodic",
    "filter by tag": "tag:vip",
    "filter by source": "source:human",
    "sort by confidence": "sort:-confidence",
    "sort by namespace": "sort:namespace,-time",
    "search, rare word": RARE_WORD,
    "search, common word": COMMON_WORD,
    "search, Cyrillic": "СЧЁТ",
}
Figures = dict[str, float]


def large_app(root: Path, size: int) -> App:
    if not root.exists():
        app = write_app(root, {"src/app/echo/index.py": "def workflow(x): return x"})
        write_store(MemoryDatabase.of_app(app).path, size)
    return App(root.resolve())


def without_a_screen(app: App) -> Figures:
    """Milliseconds from a request until its rows are ready to draw, like a server's own time."""
    return asyncio.run(_drive(app))


def in_a_terminal(app: App) -> Figures:
    """The real program, with its runtime starting behind it. Milliseconds, and megabytes."""
    times: dict[str, list[float]] = defaultdict(list)
    run("memory", "list", "--limit", 1, cwd=app.root, check=True)
    for _ in range(ROUNDS):
        began = time.perf_counter()
        with Terminal(cwd=app.root) as terminal:
            _press(terminal, "", b"Memory")
            _press(terminal, F5, b"1 of ")
            times["launch to first rows"].append(1000 * (time.perf_counter() - began))
            terminal.see("ready")
            terminal.read_for(1)
            times["open Browse"].append(_press(terminal, "2", b"records"))
            terminal.read_for(1)
            times["End, to the last record"].append(_press(terminal, END, b"created"))
            terminal.send("/")
            terminal.read_for(0.5)
            pasted = f"\x1b[200~{RARE_WORD}\x1b[201~"
            times["search, rare word"].append(_press(terminal, pasted, b" records"))
            times["resident MB"].append(
                psutil.Process(terminal.process.pid).memory_info().rss / 1e6
            )
    return {name: median(values) for name, values in times.items()}


def commands(app: App) -> Figures:
    """Milliseconds, with the config's reading kept from an earlier command."""
    lines = ("list --limit 20", f"search {RARE_WORD}", "list", "export")
    run("memory", "list", "--limit", 1, cwd=app.root, check=True)

    def once(line: str) -> float:
        began = time.perf_counter()
        run("memory", *line.split(), cwd=app.root, check=True)
        return 1000 * (time.perf_counter() - began)

    return {f"memory {line}": median(once(line) for _ in range(3)) for line in lines}


async def _drive(app: App) -> Figures:
    services = Services(Target(app), Secrets())
    changed = asyncio.Event()
    services.changed.connect(changed.set)
    times: dict[str, list[float]] = defaultdict(list)

    async def until(name: str, began: float, condition: Callable[[], object]) -> None:
        while not condition():
            changed.clear()
            await changed.wait()
        times[name].append(1000 * (time.perf_counter() - began))

    async def load(name: str, view: View, text: str = "") -> float:
        began, view.loaded, view.text = time.perf_counter(), False, text
        view.reload()
        await until(name, began, lambda: view.loaded)
        return began

    async def one_round(memory: MemoryModel) -> None:
        review, browser = memory.review, memory.browser
        await memory.on_library(lambda _: None)
        began = await load("review queue", review)
        await until("effect of the first candidate", began, lambda: review.effects)
        await until("effects of all", began, lambda: not review.loading.busy)
        began, record = time.perf_counter(), review.record_at(0)
        await memory.approve({record.id: (record, review.effects[record.id])})
        await until("approve and move on", began, lambda: True)
        await memory.undo(await memory.on_library(lambda library: library.plan_undo()))
        await until("settle", began, lambda: not review.loading.busy)
        for name, text in QUERIES.items():
            began = await load(name, browser, text)
            await until(f"{name}: whole order", began, lambda: browser.complete)
            if not text:
                began, row = time.perf_counter(), len(browser) * 9 // 10
                browser.keep_loaded(range(row, row + 40))
                await until("page at 90% depth", began, lambda row=row: browser.record_at(row))
        began = time.perf_counter()
        browser.text = ""
        await browser.facets()
        await until("counts of every filter", began, lambda: True)
        await load("recall, common word", memory.recall, COMMON_WORD)

    try:
        for _ in range(ROUNDS):
            await one_round(MemoryModel(services))
    finally:
        await services.close()
    return {name: median(values) for name, values in times.items() if name != "settle"}


def _press(terminal: Terminal, keys: str, expected: bytes) -> float:
    """By the raw output, since emulating the terminal would take longer than what is timed."""
    began, output = time.perf_counter(), b""
    terminal.send(keys)
    while expected not in output:
        if not select.select([terminal._master], [], [], 30)[0]:
            raise TimeoutError(f"{expected!r} never appeared")
        output += os.read(terminal._master, 1 << 16)
    elapsed = 1000 * (time.perf_counter() - began)
    terminal.screen.draw("ready" if b"ready" in output else "")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the Memory panel and commands.")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--app", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        app = large_app(options.app or Path(folder, "desk"), options.size)
        for measure in (without_a_screen, in_a_terminal, commands):
            print(measure.__name__.replace("_", " "))
            for name, figure in measure(app).items():
                print(f"  {name:36}{figure:8.0f}")


if __name__ == "__main__":
    main()
