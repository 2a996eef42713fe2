"""The Outputs panel and its viewer, in the real program in a terminal.

python -m benchmarks.outputs [--megabytes 250] [--files 10000]
"""

from __future__ import annotations

import argparse
import os
import select
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from b4tui.core.app import App
from b4tui.core.offloads.folder import OutputFolder
from tests.support.apps import write_app
from tests.support.recordings import replaying
from tests.support.terminal import Terminal, run

ROUNDS = 5
OPENINGS = 4
PATIENCE_S = 20
F7, DOWN = "\x1b[18~", "\x1b[B"

# What a file starts with, repeats, and ends with.
SHAPES = {
    "many lines": ("", "2027-01-02 bed=4 temp=15 moisture=41 valve=closed\n", "needle\n"),
    "one line": ("", "2027-01-02 bed=4 temp=15 moisture=41 valve=closed ", "needle"),
    "one line of JSON": ("[", '{"bed":4,"temp":15,"valve":"closed","at":[1,2]},', '"needle"]'),
    "one JSON string": ('"', "2027-01-02 bed=4 temp=15 moisture=41 valve=closed\\n", 'needle"'),
}
Figures = dict[str, float]


def write_output(app: App, shape: str, size: int) -> None:
    start, unit, end = SHAPES[shape]
    blocks, rest = divmod(size // len(unit), 10_000)
    with (OutputFolder(app).path / "sensors-call_1.txt").open("w") as file:
        file.writelines([start, *[unit * 10_000] * blocks, unit * rest, end])


def first_screen(app: App) -> Figures:
    """Milliseconds from Enter until the text is drawn."""
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        with _console(app) as terminal:
            _press(terminal, F7, b"sensors")
            for opening in range(OPENINGS):
                _settle(terminal)
                name = "first screen, again" if opening else "first screen"
                times[name].append(_press(terminal, "\r", b"closed"))
                _press(terminal, "q", b"Outputs")
    return {name: median(values) for name, values in times.items()}


def searching(app: App) -> Figures:
    """A search for the file's last word, begun at once, with a key pressed again and again."""
    with _console(app) as terminal:
        _press(terminal, F7, b"sensors")
        process = psutil.Process(terminal.process.pid)
        before = process.memory_info().rss
        _press(terminal, "\r", b"closed")
        _press(terminal, "/", b"to search")
        began, keys, peak = time.perf_counter(), [], before
        _press(terminal, "\x1b[200~needle\x1b[201~", b"Searching")
        _press(terminal, "\r", b"wrap")
        terminal.output = b""
        while b"previous" not in terminal.output:
            keys.append(_press(terminal, "w", b"not wrapped"))
            _press(terminal, "w", b"MiB")
            peak = max(peak, process.memory_info().rss)
            _settle(terminal, 0.1)
        return {
            "search to the end": 1000 * (time.perf_counter() - began),
            "key during the search, median": median(keys),
            "key during the search, worst": max(keys),
            "added MB": (peak - before) / 1e6,
        }


def listing(app: App, files: int) -> Figures:
    for number in range(files):
        (OutputFolder(app).path / f"tool{number}-call_{number}.txt").write_text("x")
    with _console(app) as terminal:
        figures = {"F7 to first rows": _press(terminal, F7, b"left")}
        keys = []
        # For several seconds, since the folder is read again each second.
        for _ in range(100):
            _settle(terminal, 0.04)
            keys.append(_press(terminal, DOWN, b"workspace/"))
        figures |= {"key in the list, median": median(keys), "key in the list, worst": max(keys)}
    began = time.perf_counter()
    run("outputs", "list", cwd=app.root, check=True)
    return figures | {"outputs list": 1000 * (time.perf_counter() - began)}


@contextmanager
def _console(app: App) -> Iterator[Terminal]:
    """Attached to a stand-in, so that no runtime competes for the processor."""
    with replaying([]) as server, Terminal("--cwd", app.root, "--url", server.url) as terminal:
        _press(terminal, "", b"ready")
        _settle(terminal)
        yield terminal


def _press(terminal: Terminal, keys: str, expected: bytes) -> float:
    """By the raw output, since emulating the terminal would take longer than what is timed."""
    began, start = time.perf_counter(), len(terminal.output)
    terminal.send(keys)
    while expected not in terminal.output[start:]:
        if time.perf_counter() - began > PATIENCE_S:
            raise TimeoutError(f"{expected!r} never appeared")
        _read(terminal, 1)
    return 1000 * (time.perf_counter() - began)


def _settle(terminal: Terminal, seconds: float = 0.3) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        _read(terminal, left)


def _read(terminal: Terminal, timeout: float) -> None:
    if select.select([terminal._master], [], [], timeout)[0]:
        terminal.output += os.read(terminal._master, 1 << 16)


def _report(title: str, figures: Figures, small: Figures | None = None) -> None:
    print(title)
    for name, figure in figures.items():
        ratio = f"{figure / small[name]:6.2f} × 1 KB" if small and name in small else ""
        print(f"  {name:32}{figure:8.0f}{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the Outputs panel, in milliseconds.")
    parser.add_argument("--megabytes", type=int, default=250)
    parser.add_argument("--files", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        app = write_app(Path(folder), {"src/app/echo/index.py": "def workflow(x): return x"})
        OutputFolder(app).path.mkdir(parents=True)
        run("outputs", "list", cwd=app.root, check=True)
        for shape in SHAPES:
            write_output(app, shape, 1000)
            small = first_screen(app)
            _report(f"1 KB, {shape}", small)
            write_output(app, shape, options.megabytes * 1_000_000)
            _report(f"{options.megabytes} MB, {shape}", first_screen(app) | searching(app), small)
        _report(f"{options.files:,} files", listing(app, options.files))


if __name__ == "__main__":
    main()
