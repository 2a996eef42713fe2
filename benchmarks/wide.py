"""Large replies of many shapes: what ten times the input costs, and whether keys still work."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator

from benchmarks.screen import console, work_ms
from benchmarks.server import serving
from benchmarks.table import Figure
from benchmarks.terminal import Terminal

SHAPES = {
    "A 500 KB reply": ("burst", 80_000),
    "A 5,000-line code fence": ("fence", 5_000),
    "A 2,000-row table": ("table", 2_000),
    "20,000 tokens of CJK and emoji": ("cjk", 20_000),
    "A 10 MB `done` event": ("done", 10_000_000),
    "200 tool calls in a turn": ("calls", 200),
}


def figures() -> Iterator[Figure]:
    slowest = {}
    with serving() as server:
        for work, (name, size) in SHAPES.items():
            with console(server) as terminal:
                terminal.wait_for("ready")
                _, tenth, whole = (_cpu_ms(terminal, name, size // part) for part in (100, 10, 1))
                slowest[work] = _slowest_echo_ms(terminal, name, size + 1)
            yield Figure(f"{work}: CPU", whole, "ms", ("a tenth of it", tenth), 11)
    worst = max(slowest, key=slowest.__getitem__)
    yield Figure(f"Slowest key echo during any of them ({worst})", slowest[worst], "ms", most=100)


def _cpu_ms(terminal: Terminal, name: str, size: int) -> float:
    terminal.settle()
    cpu = terminal.cpu_s
    work_ms(terminal, name, size)
    terminal.settle()
    return (terminal.cpu_s - cpu) * 1000


def _slowest_echo_ms(terminal: Terminal, name: str, size: int) -> float:
    work = threading.Thread(target=work_ms, args=(terminal, name, size))
    work.start()
    time.sleep(0.6)
    echoes, until = [], time.monotonic() + 2
    while work.is_alive() or time.monotonic() < until:
        echoes.append(terminal.echo_ms())
        time.sleep(0.03)
    return max(echoes)
