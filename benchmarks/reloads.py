"""Reloads and commands, beside B4's own where B4TUI_NODE_APP names an app."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from b4tui.core.app.folder import App
from b4tui.supervisor.node.toolchain import find_b4
from benchmarks.apps import AGENT, command_ms, node_app, python_app
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, Terminal
from tests.support.projects import write_project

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
# Each file has types of its own, so that no schema is made once for all.
TOOL_LOOP = '''
from dataclasses import dataclass
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

class State(MessagesState):
    summary: str

@dataclass
class Context:
    user: str = "me"

def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

builder = StateGraph(State, context_schema=Context)
builder.add_node("model", lambda state: {"messages": [("ai", "Hello")]})
builder.add_node("tools", ToolNode([add]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
graph = builder.add_edge("tools", "model").compile()
'''


def figures() -> Iterator[Figure]:
    python, node = python_app(), node_app()
    b4 = (
        ("b4 dev", reload_ms(node, find_b4(node), "dev"))
        if node
        else ("b4 dev, recorded", RECORDED_RELOAD_MS)
    )
    yield Figure("Config saved to ready, Python app", reload_ms(python, B4TUI), "ms", b4, 0.1)
    many = python_app({f"src/app/route{number}/index.py": AGENT for number in range(200)})
    yield Figure("Config saved to ready, 200 routes", reload_ms(many, B4TUI), "ms")
    graphs = reload_ms(_langgraph_project(30), B4TUI)
    yield Figure("Config saved to ready, LangGraph project of 30 graphs", graphs, "ms", most=1000)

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


def _langgraph_project(graphs: int) -> App:
    files = {f"graph{number}.py": TOOL_LOOP for number in range(graphs)}
    listed = {name.removesuffix(".py"): f"./{name}:graph" for name in files}
    return write_project(Path(tempfile.mkdtemp(dir=Path.home())), files, graphs=listed)


def reload_ms(app: App, *command: object) -> float:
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
