"""The Outputs panel and its viewer, in the real program in a terminal."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from b4tui.core.app.folder import App
from b4tui.core.offloads.output_folder import OutputFolder
from benchmarks.apps import command_ms, python_app
from benchmarks.server import serving
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, F7, Terminal

ROUNDS = 5
LARGE_BYTES = 250_000_000
FILES = 10_000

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


def figures() -> Iterator[Figure]:
    app, searches = python_app(), []
    OutputFolder(app).path.mkdir(parents=True)
    for shape in SHAPES:
        write_output(app, shape, 1000)
        small = _first_screen_ms(app)
        write_output(app, shape, LARGE_BYTES)
        yield Figure(
            f"First screen of 250 MB, {shape}", _first_screen_ms(app), "ms", ("1 KB", small), 1.5
        )
        searches.append(_searching(app))
    worst = {name: max(found[name] for found in searches) for name in searches[0]}
    yield Figure("Memory that any of them adds", worst["memory"], "MB", most=50)
    yield Figure("Slowest search to the end", worst["search"], "ms")
    yield Figure("Slowest key during a search", worst["key"], "ms", most=100)

    for number in range(FILES):
        (OutputFolder(app).path / f"tool{number}-call_{number}.txt").write_text("x")
    with _console(app) as terminal:
        yield Figure("First rows of 10,000 files", terminal.press_ms(F7, "kept"), "ms")
        # For several seconds, since the folder is read again each second.
        keys = [time.sleep(0.04) or terminal.press_ms("\x1b[B", "workspace/") for _ in range(100)]
    yield Figure("Slowest key in that list", max(keys), "ms", most=100)
    yield Figure("`outputs list`", command_ms(app, B4TUI, "outputs", "list"), "ms")


def _first_screen_ms(app: App) -> float:
    times = []
    for _ in range(ROUNDS):
        with _console(app) as terminal:
            terminal.press_ms(F7, "sensors")
            terminal.settle()
            times.append(terminal.press_ms("\r", "closed"))
    return median(times)


def _searching(app: App) -> Figures:
    """A search for the file's last word, begun at once, with a key pressed again and again."""
    with _console(app) as terminal:
        terminal.press_ms(F7, "sensors")
        before = peak = terminal.megabytes
        terminal.press_ms("\r", "closed")
        terminal.press_ms("/", "to search")
        began, keys = time.perf_counter(), []
        terminal.press_ms("\x1b[200~needle\x1b[201~", "Searching")
        terminal.press_ms("\r", "wrap")
        since = len(terminal.output)
        while not keys or terminal.output.find(b"previous", since) < 0:
            keys.append(terminal.press_ms("w", "not wrapped"))
            terminal.press_ms("w", "MiB")
            peak = max(peak, terminal.megabytes)
            time.sleep(0.1)
        return {
            "search": 1000 * (time.perf_counter() - began),
            "key": max(keys),
            "memory": peak - before,
        }


@contextmanager
def _console(app: App) -> Iterator[Terminal]:
    """Attached to the scripted server, so that no runtime competes for the processor."""
    with serving() as server, Terminal([B4TUI, "--cwd", app.root, "--url", server.url]) as terminal:
        terminal.wait_for("ready")
        terminal.settle()
        yield terminal
