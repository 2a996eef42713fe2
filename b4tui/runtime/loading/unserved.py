"""What B4 has and this runtime does not. Ignoring any of it would change what an app means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from b4tui.core.config import ConfigError
from b4tui.core.errors import AppError


@dataclass(frozen=True)
class Unserved:
    where: Literal["config", "app", "subagent", "export"]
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
    Unserved("subagent", "memory.py", "long-term memory in a subagent"),
    Unserved("export", "chain", "chain routes; a workflow can call a chain"),
)


def _kept_in(where: str) -> list[Unserved]:
    return [entry for entry in UNSERVED if entry.where == where]


def refuse_config(given: object) -> None:
    for entry in _kept_in("config"):
        path, value = tuple(entry.name.split(".")), given
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        if value not in entry.harmless:
            raise ConfigError(path, entry.refusal)


def refuse_files(where: Literal["app", "subagent"], folder: Path, root: Path) -> None:
    for entry in _kept_in(where):
        if (path := folder / entry.name).exists():
            raise AppError(entry.refusal, path.relative_to(root).as_posix())


def refuse_exports(names: Mapping[str, object], file: str) -> None:
    for entry in _kept_in("export"):
        if entry.name in names:
            raise AppError(entry.refusal, file)
