"""What B4 has and this runtime does not. Ignoring any of it would change what an app means."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from b4tui.core.config import ConfigError
from b4tui.core.errors import AppError


@dataclass(frozen=True)
class Unserved:
    where: Literal["config", "app"]
    name: str
    feature: str
    harmless: tuple[object, ...] = (None, {})
    """Config values that ask for nothing."""

    @property
    def refusal(self) -> str:
        return f"The Python runtime does not serve {self.feature}. Remove {self.name}."


UNSERVED = (
    Unserved("config", "sandbox", "sandboxes, and would run commands on this machine", (None,)),
    Unserved("config", "build", "builds"),
    Unserved("config", "server.agui", "AG-UI"),
    Unserved("app", "src/auth.py", "authentication"),
    Unserved("app", "src/middleware.py", "middleware"),
    Unserved("app", "src/thread_access.py", "thread access policies"),
)
TOOL_OPTIONS = ("returnDirect", "return_direct", "display")
NODE_FILES = ("memory.ts", "state.ts", "tools/*.ts", "reducers/*.ts")


def _kept_in(where: str) -> list[Unserved]:
    return [entry for entry in UNSERVED if entry.where == where]


def refuse_config(given: object) -> None:
    for entry in _kept_in("config"):
        path, value = tuple(entry.name.split(".")), given
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        if value not in entry.harmless:
            raise ConfigError(path, entry.refusal)


def refuse_files(where: Literal["app"], folder: Path, root: Path) -> None:
    for entry in _kept_in(where):
        if (path := folder / entry.name).exists():
            raise AppError(entry.refusal, path.relative_to(root).as_posix())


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
