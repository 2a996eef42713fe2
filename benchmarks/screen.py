"""The console beside Codex CLI and the smallest Textual app, and in a long thread."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from benchmarks.apps import AGENT, python_app
from benchmarks.server import Server, serving
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, PAGE_UP, Terminal
from benchmarks.workloads import LAST_WORD, last_word

LAUNCHES = 7
IDLE_S = 30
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


def work_ms(terminal: Terminal, name: str, size: int) -> float:
    """From Enter to the reply's last word."""
    terminal.send(f"\x1b[200~work {name} {size}\x1b[201~")
    time.sleep(0.5)
    return terminal.press_ms("\r", last_word(name, size))


def figures() -> Iterator[Figure]:
    with serving() as server:
        with console(server) as terminal:
            ours = _streams(terminal, "ready")
        with _codex(server) as terminal:
            peer = _streams(terminal, "bench") if terminal else {}
        for work, name, unit, most in (
            ("CPU for 2,000 tokens at 200 a second", "cpu", "s", 0.5),
            ("20,000 tokens at once, to the last word", "burst", "ms", 0.2),
            ("Resident memory after both", "memory", "MB", 0.5),
        ):
            yield Figure(work, ours[name], unit, ("Codex", peer.get(name)), most)
        yield Figure("Paints a second while paced", ours["paints"], "", least=20)
        yield from _beside_the_floor(server)
    yield from _long_thread()


def _streams(terminal: Terminal, ready: str) -> dict[str, float]:
    terminal.wait_for(ready)
    time.sleep(3)
    cpu, paints = terminal.cpu_s, terminal.paints
    seconds = work_ms(terminal, "paced", 2000) / 1000
    paced = {"cpu": terminal.cpu_s - cpu, "paints": (terminal.paints - paints) / seconds}
    time.sleep(1)
    burst = work_ms(terminal, "burst", 20_000)
    time.sleep(3)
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
            yield terminal
    finally:
        # Its agent runs in a daemon, which is not counted, just as our runtime is not.
        # It runs from a copy in this folder, and would outlive the benchmark.
        for process in psutil.process_iter(["exe"]):
            if Path(process.info["exe"] or "").is_relative_to(folder):
                process.kill()


def _beside_the_floor(server: Server) -> Iterator[Figure]:
    def launch_ms(terminal: Terminal) -> float:
        with terminal:
            return terminal.started_ms("bench")

    pairs = [(launch_ms(console(server)), launch_ms(floor())) for _ in range(LAUNCHES)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    yield Figure("Launch to a usable screen", ours, "ms", ("one-widget app", theirs), 1.3)

    with floor() as terminal:
        idle, echo = _idle_percent(terminal), terminal.median_echo_ms()
    with Terminal([B4TUI], python_app({"src/app/bench/index.py": AGENT}).root) as terminal:
        yield Figure(
            "Idle CPU, in an app", _idle_percent(terminal), "%", ("one-widget app", idle), 1
        )
    with console(server) as terminal:
        terminal.wait_for("ready")
        terminal.type("work ask 1")
        terminal.press_ms("\r", "wants to run")
        yield Figure(
            "Idle CPU with a prompt open", _idle_percent(terminal), "%", ("one-widget app", idle), 1
        )
        yield Figure("Key echo", terminal.median_echo_ms(), "ms", ("one-widget app", echo), 1.2)


def _idle_percent(terminal: Terminal) -> float:
    terminal.wait_for("bench")
    terminal.settle()
    cpu = terminal.cpu_s
    time.sleep(IDLE_S)
    return (terminal.cpu_s - cpu) / IDLE_S * 100


def _long_thread() -> Iterator[Figure]:
    short, long = _in_a_thread(0), _in_a_thread(10_000)
    for name, unit in (("Key echo", "ms"), ("Scrolling a page", "ms"), ("Stream CPU", "s")):
        yield Figure(
            f"{name}, after 10,000 messages",
            long[name],
            unit,
            ("an empty thread", short[name]),
            1.2,
        )
    yield Figure("Open 10,000 messages, once they have arrived", long["open"], "ms", most=300)
    yield Figure("Resize them", long["resize"], "ms", most=300)


def _in_a_thread(messages: int) -> dict[str, float]:
    with serving(messages) as server, console(server, "--thread", "t") as terminal:
        shown = terminal.wait_for(LAST_WORD if messages else "Write a message")
        found = {"open": (shown - server.state_sent_at) * 1000}
        terminal.settle()
        cpu = terminal.cpu_s
        work_ms(terminal, "paced", 2000)
        found["Stream CPU"] = terminal.cpu_s - cpu
        terminal.settle()
        found["resize"] = terminal.resize_ms(110, LAST_WORD)
        found["Key echo"] = terminal.median_echo_ms()
        found["Scrolling a page"] = median(
            time.sleep(0.2) or terminal.press_ms(PAGE_UP) for _ in range(7)
        )
    return found
