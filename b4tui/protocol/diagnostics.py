"""What a tool call or a failed node leaves for the app's author. A model never gets it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from b4tui.core.text.json_text import JsonObject


@dataclass(frozen=True, slots=True)
class Diagnostics:
    printed: str = ""
    traceback: str = ""
    file: str = ""
    """The app's file in which it failed, from the app's root."""
    line: int = 0

    @classmethod
    def from_json(cls, data: Any) -> Diagnostics:
        """The fields that have the right type. A runtime need not send any."""
        given = data if isinstance(data, dict) else {}
        names = (
            name for name, empty in asdict(cls()).items() if type(given.get(name)) is type(empty)
        )
        return cls(**{name: given[name] for name in names})

    def to_json(self) -> JsonObject:
        return {name: value for name, value in asdict(self).items() if value}
