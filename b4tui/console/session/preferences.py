"""What the console remembers of how it was left. Losing it costs nothing, so no fault is fatal."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from b4tui.console.session.user_file import UserFile
from b4tui.core.errors import B4Error

if TYPE_CHECKING:
    from b4tui.console.session.services import Services

T = TypeVar("T", str, bool)


class SavedPreferences:
    """The preferences as saved. Creating it reads one small file, which the first frame needs."""

    def __init__(self) -> None:
        self._file = UserFile("preferences.json")
        self._values = self._file.read()

    def get(self, name: str, default: T) -> T:
        value = self._values.get(name)
        return value if isinstance(value, type(default)) else default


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
        with suppress(B4Error):
            self._file.save(name, value)
