"""What the console knows of an app without running any of its code itself."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from b4tui.core.jsontext import JsonObject
from b4tui.core.routes import Route


@dataclass(frozen=True)
class AppDescription:
    routes: tuple[Route, ...]
    config: JsonObject
    env_file: Path
    permissions_mode: str

    def to_json(self) -> JsonObject:
        return {**asdict(self), "env_file": str(self.env_file)}

    @classmethod
    def from_json(cls, data: JsonObject) -> AppDescription:
        routes = tuple(
            Route(**{**route, "suggestions": tuple(route["suggestions"])})
            for route in data["routes"]
        )
        return cls(routes, data["config"], Path(data["env_file"]), data["permissions_mode"])
