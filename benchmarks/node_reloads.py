"""What the console adds to a reload of a Node app. It needs B4TUI_NODE_APP."""

from __future__ import annotations

from collections.abc import Iterator

from b4tui.supervisor.node.toolchain import find_b4
from benchmarks.apps import node_app
from benchmarks.reloads import reload_ms
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI


def figures() -> Iterator[Figure]:
    if app := node_app():
        alone, ours = reload_ms(app, find_b4(app), "dev"), reload_ms(app, B4TUI)
        b4 = "b4 dev", alone
        yield Figure("Config saved to ready, Node app", ours, "ms", b4)
        yield Figure("… of which the console adds", max(ours - alone, 0), "ms", b4, 0.04)
