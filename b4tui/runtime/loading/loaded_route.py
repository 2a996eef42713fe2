"""A route's folder, once its code has run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from b4tui.core.app.routes import Route
from b4tui.runtime.memory.route_memory import BoundMemory
from b4tui.runtime.tools.tool import Tool

ENTRY_FILE = "index.py"


@dataclass(frozen=True)
class LoadedRoute:
    route: Route
    folder: Path
    target: Any
    """The `Agent`, graph or function that `index.py` defines. The rest is for agents only."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    workspace_tools: tuple[str, ...] = ()
    subagents: Mapping[str, LoadedRoute] = field(default_factory=dict)
    memory: BoundMemory | None = None


def is_private(path: Path) -> bool:
    return path.name.startswith(("_", "."))
