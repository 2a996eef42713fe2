"""Reloads and commands, beside B4's own where B4TUI_NODE_APP names an app."""

from __future__ import annotations

import time
from collections.abc import Iterator
from statistics import median

from b4tui.core.app.folder import App
from b4tui.supervisor.node.toolchain import find_b4
from benchmarks.apps import AGENT, command_ms, node_app, python_app
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, Terminal

SAVES = 5
RECORDED_RELOAD_MS, RECORDED_COMMAND_MS = 2800, 1000
QUICK = ("threads list", "memory list", "permissions test bash ls", "--help")
OTHERS = (
    "check",
    "config",
    "routes",
    "context /chat",
    "outputs list",
    "approvals log",
    "run /chat Hi",
)


def figures() -> Iterator[Figure]:
    python, node = python_app(), node_app()
    b4 = (
        ("b4 dev", _reload_ms(node, find_b4(node), "dev"))
        if node
        else ("b4 dev, recorded", RECORDED_RELOAD_MS)
    )
    yield Figure("Config saved to ready, Python app", _reload_ms(python, B4TUI), "ms", b4, 0.1)
    if node:
        ours = _reload_ms(node, B4TUI)
        yield Figure("Config saved to ready, Node app", ours, "ms", b4)
        yield Figure("… of which the console adds", max(ours - b4[1], 0), "ms", most=100)
    many = python_app({f"src/app/route{number}/index.py": AGENT for number in range(200)})
    yield Figure("Config saved to ready, 200 routes", _reload_ms(many, B4TUI), "ms")

    b4 = (
        ("B4's CLI", command_ms(node, find_b4(node), "memory", "list"))
        if node
        else ("B4's CLI, recorded", RECORDED_COMMAND_MS)
    )
    for line in QUICK:
        slowest = max(command_ms(app, B4TUI, *line.split()) for app in (python, node) if app)
        yield Figure(f"`{line}`", slowest, "ms", b4, 0.4)
    for line in OTHERS:
        yield Figure(
            f"`{line}`, Python app", command_ms(python, B4TUI, *line.split(), rounds=3), "ms"
        )


def _reload_ms(app: App, *command: object) -> float:
    def save() -> None:
        with app.config_file.open("a") as config:
            config.write("\n")

    times = []
    with Terminal(command, app.root) as terminal:
        terminal.wait_for("ready")
        for _ in range(SAVES):
            terminal.settle()
            since, began = len(terminal.output), time.perf_counter()
            save()
            terminal.wait_for("reloading" if command[0] == B4TUI else "Restarting", since)
            shown = terminal.output.find(
                b"reloading" if command[0] == B4TUI else b"Restarting", since
            )
            times.append((terminal.wait_for("ready", shown) - began) * 1000)
    return median(times)
