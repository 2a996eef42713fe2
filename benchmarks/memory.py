"""The Memory panel and commands on a large store."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median

from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.console.session.services import Services
from b4tui.console.session.target import Target
from b4tui.core.app.folder import App
from b4tui.core.memory.sqlite.tables import MemoryDatabase
from benchmarks.apps import command_ms, python_app
from benchmarks.memory_data import COMMON_WORD, RARE_WORD, write_store
from benchmarks.memory_locks import review_beside_writer
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, END, F5, Terminal

ROUNDS = 5
SIZE = 100_000
# Those of B4's web Inspector at that size, in milliseconds.
RECORDED = {"launch": 2600, "first page": 42, "rare": 534, "common": 1263}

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


def figures() -> Iterator[Figure]:
    def inspector(name: str) -> tuple[str, float]:
        return "Inspector, recorded", RECORDED[name]

    app = python_app()
    write_store(MemoryDatabase.of_app(app).path, SIZE)
    for line in ("list --limit 20", f"search {RARE_WORD}", "export"):
        yield Figure(
            f"`memory {line}`", command_ms(app, B4TUI, "memory", *line.split(), rounds=3), "ms"
        )
    shown = _in_a_terminal(app)
    yield Figure("Launch to first rows", shown["launch"], "ms", inspector("launch"), 0.5)
    yield Figure("Open Browse", shown["browse"], "ms")
    yield Figure("Resident memory", shown["memory"], "MB", most=150)

    # Until the rows are ready to draw, which is like a server's own time.
    times = asyncio.run(_drive(app))
    yield Figure(
        "A page at row 90,000", times["page at 90% depth"], "ms", inspector("first page"), 0.5
    )
    for kind in ("rare", "common"):
        yield Figure(
            f"Search, {kind} word", times[f"search, {kind} word"], "ms", inspector(kind), 0.2
        )
    changes = [times[name] for name in QUERIES if name.startswith(("filter", "sort"))]
    yield Figure("Slowest change of sort or filter", max(changes), "ms", most=150)
    for name in (
        "search, Cyrillic",
        "review queue",
        "approve and move on",
        "counts of every filter",
        "recall, common word",
    ):
        yield Figure(name[0].upper() + name[1:], times[name], "ms")

    locks = review_beside_writer(app, seconds=20, writes_a_second=10)
    writes, changes_made = locks["its writes"], locks["our changes"]
    work = f"Refused, of {writes:,} writes that wait for no lock, beside {changes_made:,} changes"
    yield Figure(work, locks["its writes refused"], "", most=0)


def _in_a_terminal(app: App) -> Figures:
    """With the app's runtime starting behind it."""
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        with Terminal([B4TUI], app.root) as terminal:
            terminal.wait_for("Memory")
            terminal.send(F5)
            times["launch"].append(terminal.started_ms("1 of "))
            terminal.settle()
            times["browse"].append(terminal.press_ms("2", "records"))
            terminal.settle()
            terminal.press_ms(END, "created")
            times["memory"].append(terminal.megabytes)
    return {name: median(values) for name, values in times.items()}


async def _drive(app: App) -> Figures:
    services = Services(Target(app))
    changed = asyncio.Event()
    services.changed.connect(changed.set)
    times: dict[str, list[float]] = defaultdict(list)

    async def until(name: str, began: float, condition: Callable[[], object]) -> None:
        while not condition():
            changed.clear()
            await changed.wait()
        times[name].append(1000 * (time.perf_counter() - began))

    async def load(name: str, view: MemoryView, text: str = "") -> float:
        began, view.loaded, view.text = time.perf_counter(), False, text
        view.reload()
        await until(name, began, lambda: view.loaded)
        return began

    async def one_round(memory: MemoryModel) -> None:
        review, browser = memory.review, memory.browser
        await memory.on_service(lambda _: None)
        began = await load("review queue", review)
        await until("effect of the first candidate", began, lambda: review.effects)
        await until("effects of all", began, lambda: not review.loading.busy)
        began, record = time.perf_counter(), review.record_at(0)
        await memory.approve({record.id: (record, review.effects[record.id])})
        await until("approve and move on", began, lambda: True)
        await memory.undo(
            await memory.on_service(lambda memory_service: memory_service.plan_undo())
        )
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
