"""What B4 has and this runtime does not. Ignoring any of it would change what an app means."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from b4tui.core.errors import AppError

TOOL_OPTIONS = ("returnDirect", "return_direct", "display")
NODE_FILES = ("memory.ts", "state.ts", "tools/*.ts", "reducers/*.ts")


def refuse_node_files(folder: Path, root: Path, patterns: Iterable[str] = NODE_FILES) -> None:
    """Refuse what only a Node runtime could load, unless a Python file has taken its place."""
    for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
        if not path.name.startswith(("_", ".")) and not path.with_suffix(".py").exists():
            problem = f"The Python runtime does not run TypeScript. Port it to {path.stem}.py."
            raise AppError(problem, path.relative_to(root).as_posix())


def refuse_tool_options(names: Mapping[str, object], file: str) -> None:
    """Refuse the names by which a tool's file changes a run in B4."""
    for name in TOOL_OPTIONS:
        if names.get(name) is True or isinstance(names.get(name), dict):
            raise AppError(f"The Python runtime does not serve a tool's {name}. Remove it.", file)
