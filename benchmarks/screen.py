"""The console beside Codex CLI and the smallest Textual app, and in a long thread."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

import psutil

from benchmarks.apps import AGENT, python_app
from benchmarks.server import Server, serving
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, PAGE_DOWN, PAGE_UP, Terminal
from benchmarks.workloads import LAST_WORD, last_word

LAUNCHES = 7
KEYS = 15
_ONE_WIDGET = "one-widget app"
_FLOOR = """
from textual.app import App
from textual.widgets import TextArea

class Floor(App):
    def compose(self):
        yield TextArea("/bench")

Floor().run()
"""
_CODEX_CONFIG = """
model = "bench"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.scripted = {{ name = "scripted", base_url = "{url}" }}
projects."{folder}".trust_level = "trusted"
"""


def console(server: Server, *options: object) -> Terminal:
    return Terminal([B4TUI, "--url", server.url, "--route", "/bench", *options])


def floor() -> Terminal:
    return Terminal([sys.executable, "-c", _FLOOR])


def work_ms(terminal: Terminal, name: str, size: int, until: str = "") -> float:
    """From Enter to the reply's last word, or to the text `until`."""
    terminal.send(f"\x1b[200~work {name} {size}\x1b[201~")
    time.sleep(0.3)
    return terminal.press_ms("\r", until or last_word(name, size))


def figures() -> Iterator[Figure]:
    with serving() as server:
        yield from _launches(server)
        # Three programs rest while the streams run. They take under 1% of a core together.
        with (
            floor() as one_widget,
            Terminal([B4TUI], python_app({"src/app/bench/index.py": AGENT}).root) as in_app,
            console(server) as asking,
        ):
            asking.wait_for("ready")
            work_ms(asking, "ask", 1, until="wants to run")
            in_app.wait_for("ready")
            in_app.settle()
            resting = one_widget, in_app, asking
            began, before = time.monotonic(), [terminal.cpu_s for terminal in resting]
            yield from _beside_codex(server)
            least, *ours = (
                (terminal.cpu_s - cpu) / (time.monotonic() - began) * 100
                for terminal, cpu in zip(resting, before, strict=True)
            )
            for state, idle in zip((", in an app", " with a prompt open"), ours, strict=True):
                yield Figure(f"Idle CPU{state}", idle, "%", (_ONE_WIDGET, least), 1)
            echo, least = _by_turns(Terminal.echo_ms, asking, one_widget)
            yield Figure("Key echo", echo, "ms", (_ONE_WIDGET, least), 0.8)
    yield from _long_thread()


def _by_turns(time_ms: Callable[[Terminal], float], *terminals: Terminal) -> list[float]:
    """The median for each terminal. They take turns, so that a busy moment slows all alike."""
    rounds = [[time.sleep(0.04) or time_ms(each) for each in terminals] for _ in range(KEYS)]
    return [median(times) for times in zip(*rounds, strict=True)]


def _launches(server: Server) -> Iterator[Figure]:
    """A screen is usable once a key, pressed at the first frame, has been echoed."""

    def usable_ms(terminal: Terminal, first_frame: str) -> float:
        terminal.wait_for(first_frame)
        terminal.echo_ms()
        return (time.perf_counter() - terminal.launched) * 1000

    rounds = []
    for _ in range(LAUNCHES):
        with floor() as terminal:
            least = usable_ms(terminal, "bench")  # The cursor on the slash sets that apart.
        with console(server) as terminal, ThreadPoolExecutor(1) as watcher:
            whole = watcher.submit(terminal.started_ms, "/bench")
            usable, echoes = usable_ms(terminal, "for commands"), [terminal.echo_ms()]
            while b"ready" not in terminal.output:
                time.sleep(0.03)
                echoes.append(terminal.echo_ms())
            rounds.append((least, usable, whole.result(), max(echoes)))
    least, usable, whole, echo = map(median, zip(*rounds, strict=True))
    yield Figure("Launch to a usable screen", usable, "ms", (_ONE_WIDGET, least), 1.3)
    yield Figure("Launch to the whole console", whole, "ms", (_ONE_WIDGET, least))
    yield Figure("Slowest key echo until it is connected", echo, "ms", most=100)


def _beside_codex(server: Server) -> Iterator[Figure]:
    with console(server) as terminal:
        terminal.wait_for("ready")
        ours = _streams(terminal)
    with _codex(server) as terminal:
        peer = _streams(terminal) if terminal else {}
    for work, name, unit, most in (
        ("CPU for 2,000 tokens at 200 a second", "cpu", "s", 0.25),
        ("20,000 tokens at once, to the last word", "burst", "ms", 0.07),
        ("Resident memory after both", "memory", "MB", 0.35),
    ):
        yield Figure(work, ours[name], unit, ("Codex", peer.get(name)), most)
    yield Figure("Paints a second while paced", ours["paints"], "", least=20)


def _streams(terminal: Terminal) -> dict[str, float]:
    terminal.settle()
    cpu, paints = terminal.cpu_s, terminal.paints
    seconds = work_ms(terminal, "paced", 2000) / 1000
    paced = {"cpu": terminal.cpu_s - cpu, "paints": (terminal.paints - paints) / seconds}
    terminal.settle()
    burst = work_ms(terminal, "burst", 20_000)
    terminal.settle()
    return paced | {"burst": burst, "memory": terminal.megabytes}


@contextmanager
def _codex(server: Server) -> Iterator[Terminal | None]:
    if not (program := os.environ.get("B4TUI_CODEX")):
        yield None
        return
    folder = Path.home() / ".codex"
    folder.mkdir()
    (folder / "config.toml").write_text(_CODEX_CONFIG.format(url=server.url, folder=folder))
    try:
        with Terminal([program], folder) as terminal:
            terminal.wait_for("bench")
            time.sleep(2)  # Its first run sets itself up, which is not to be counted.
            yield terminal
    finally:
        # Its agent runs in a daemon, which is not counted, just as our runtime is not.
        # It runs from a copy in this folder, and would outlive the benchmark.
        for process in psutil.process_iter(["exe"]):
            if Path(process.info["exe"] or "").is_relative_to(folder):
                process.kill()


def _long_thread() -> Iterator[Figure]:
    with (
        serving() as empty,
        console(empty, "--thread", "t") as short,
        serving(10_000) as server,
        console(server, "--thread", "t") as long,
    ):
        opening = (long.wait_for(LAST_WORD) - server.state_sent_at) * 1000
        short.wait_for("ready")
        long.settle()
        with ThreadPoolExecutor(2) as both:
            streams = list(both.map(_stream_cpu_s, (long, short)))
        long.settle()
        echoes = _by_turns(Terminal.echo_ms, long, short)
        keys = {terminal: cycle((PAGE_UP, PAGE_UP, PAGE_DOWN)) for terminal in (long, short)}
        pages = _by_turns(lambda terminal: terminal.press_ms(next(keys[terminal])), long, short)
        long.press_ms("\x0c", LAST_WORD)
        resizing = long.resize_ms(110, LAST_WORD)
    for name, unit, (ours, other) in (
        ("Key echo", "ms", echoes),
        ("Scrolling a page", "ms", pages),
        ("Stream CPU", "s", streams),
    ):
        yield Figure(f"{name}, after 10,000 messages", ours, unit, ("an empty thread", other), 1.2)
    yield Figure("Open 10,000 messages, once they have arrived", opening, "ms", most=300)
    yield Figure("Resize them", resizing, "ms", most=300)


def _stream_cpu_s(terminal: Terminal) -> float:
    """After a first reply, so that both terminals have a full screen and the same imports."""
    work_ms(terminal, "burst", 2000)
    terminal.settle()
    cpu = terminal.cpu_s
    work_ms(terminal, "paced", 600)
    return terminal.cpu_s - cpu
