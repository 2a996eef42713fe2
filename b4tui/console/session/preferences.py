"""What the console remembers of how it was left. Losing it costs nothing, so no fault is fatal."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from platformdirs import user_config_path

from b4tui.core.storage.files import replace_file
from b4tui.core.text.json_text import JsonObject

if TYPE_CHECKING:
    from b4tui.console.session.services import Services

T = TypeVar("T", str, bool)


class SavedPreferences:
    """The preferences as saved. Creating it reads one small file, which the first frame needs."""

    def __init__(self) -> None:
        self._file = user_config_path("b4tui") / "preferences.json"
        self._values = self._read()

    def get(self, name: str, default: T) -> T:
        value = self._values.get(name)
        return value if isinstance(value, type(default)) else default

    def _read(self) -> JsonObject:
        try:
            return dict(json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


class Preferences(SavedPreferences):
    """The preferences of an open console, which saves each change."""

    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services = services

    def change(self, name: str, value: T) -> None:
        if self._values.get(name) != value:
            self._values[name] = value
            self._services.record(self._write, name, value)

    def _write(self, name: str, value: T) -> None:
        """Save one change over the file as it is now, since another console may have written."""
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._file, json.dumps(self._read() | {name: value}, indent=2).encode())
