"""The JSON files in the user's own config folder."""

from __future__ import annotations

import json

from platformdirs import user_config_path

from b4tui.core.errors import B4Error
from b4tui.core.storage.files import PRIVATE, replace_file
from b4tui.core.text.json_text import JsonObject


class UserFile:
    """One JSON object, which several consoles may change. Every call blocks.

    A damaged file counts as empty, unless it `holds_secrets`: the next save would lose those.
    """

    def __init__(self, name: str, *, holds_secrets: bool = False) -> None:
        self._path = user_config_path("b4tui") / name
        self._holds_secrets = holds_secrets

    def read(self) -> JsonObject:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            if self._holds_secrets and not isinstance(error, FileNotFoundError):
                raise B4Error(f"Cannot read {self._path}. Mend it or delete it.") from error
            return {}

    def save(self, key: str, value: object) -> None:
        """Set one key in the file as it is now, since another console may have written to it."""
        text = json.dumps(self.read() | {key: value}, indent=2)
        try:
            if self._holds_secrets and self._path.exists():
                self._path.chmod(PRIVATE)
            replace_file(self._path, text.encode())
        except OSError as error:
            raise B4Error(f"Cannot save {self._path}: {error.strerror}.") from error
