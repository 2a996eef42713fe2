"""What the console knows of an app without running any of its code itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from b4tui.core.app.findings import Finding
from b4tui.core.app.routes import Route
from b4tui.core.errors import AppError
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.text.json_text import JsonObject

StoreName = Literal[
    "threads", "permissions", "grants", "clientTools", "memory", "checkpoints", "embedder"
]

# Where the config holds each object that takes the place of a file or a default.
STORE_KEYS: dict[StoreName, tuple[str, ...]] = {
    "threads": ("threadsStore",),
    "permissions": ("permissions", "store"),
    "grants": ("approvals", "grantStore"),
    "clientTools": ("server", "agui", "clientToolStore"),
    "memory": ("memory", "store"),
    "checkpoints": ("checkpointer",),
    "embedder": ("memory", "vector", "embedder"),
}
INSTANCE = "$instance"


@dataclass(frozen=True)
class Fault:
    message: str
    file: str | None = None
    line: int | None = None

    def error(self) -> AppError:
        return AppError(self.message, self.file, self.line)


@dataclass(frozen=True)
class AppDescription:
    routes: tuple[Route, ...]
    config: JsonObject
    """As the app wrote it, valid or not. A function or live object is `{"$instance": name}`."""
    env_file: Path
    permissions_mode: str = "interactive"
    mode_source: str = "default"
    """`default`, `environment`, `permissions.store`, or the name of the config or the env file."""
    stores: Mapping[str, list[str]] = field(default_factory=dict)
    """The custom stores, each with the methods that it has, under B4's names."""
    fault: Fault | None = None
    """The first fault in an app whose config could be evaluated.

    It is that of a route in `broken_routes`, or else it stops the app and routes may be missing.
    """
    models: tuple[str, ...] = ()
    """The models that are given by name, and so take their keys from the environment."""
    missing_packages: tuple[str, ...] = ()
    """What those models need, and a Python app's environment lacks."""
    confinement: Confinement = field(default_factory=Confinement)
    project: JsonObject = field(default_factory=dict)
    """The served keys of a `langgraph.json`, without the values of variables."""
    findings: tuple[Finding, ...] = ()
    """What loading found that does not stop the app."""
    langsmith_findings: tuple[Finding, ...] = ()
    """What a build for a LangGraph server refuses, or warns of."""
    sources: tuple[str, ...] = field(default=(), compare=False)
    """The files that were imported, and the folders that were searched for routes."""
    read_at_ns: int = field(default=0, compare=False)

    @property
    def broken_routes(self) -> list[Route]:
        return [route for route in self.routes if route.fault]

    def to_json(self) -> JsonObject:
        return {**asdict(self), "env_file": str(self.env_file)}

    @classmethod
    def from_json(cls, data: JsonObject) -> AppDescription:
        nested: JsonObject = {
            "routes": tuple(map(Route.from_json, data["routes"])),
            "env_file": Path(data["env_file"]),
            "confinement": Confinement.from_json(data.get("confinement", {})),
            **{
                key: tuple(Finding(**finding) for finding in data.get(key, ()))
                for key in ("findings", "langsmith_findings")
            },
            "fault": Fault(**data["fault"]) if data.get("fault") else None,
            **{key: tuple(data.get(key, ())) for key in ("models", "missing_packages", "sources")},
        }
        return cls(**data | nested)


def value_at(config: Any, *keys: str) -> Any:
    """A value in a config that may have any shape, or None."""
    for key in keys:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config
