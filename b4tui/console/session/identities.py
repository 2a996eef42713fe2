"""Saved identities: named sets of headers, each of which makes the console one user of an app."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from platformdirs import user_config_path

from b4tui.core.errors import B4Error
from b4tui.core.storage.files import PRIVATE, replace_file
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.messages import as_object

_NAME = re.compile(r"\w[\w .@+-]{0,39}")


@dataclass
class Identity:
    values: dict[str, str] = field(default_factory=dict, repr=False)
    variables: dict[str, str] = field(default_factory=dict)
    """The headers that are looked up instead, each as `$TOKEN` or `Bearer $TOKEN`."""

    @property
    def header_names(self) -> list[str]:
        return [*self.values, *self.variables]


@dataclass
class SavedIdentities:
    by_name: dict[str, Identity] = field(default_factory=dict)
    chosen: str = ""


class IdentityFile:
    """The identities of one app or URL, so that no other server is sent them. Calls block.

    The file is in the user's own folder, and only they can read it.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._path = user_config_path("b4tui") / "identities.json"

    def read(self) -> SavedIdentities:
        saved = as_object(self._load().get(self._key))
        by_name = {
            name: Identity(_texts(given, "values"), _texts(given, "variables"))
            for name, given in as_object(saved.get("identities")).items()
        }
        chosen = str(saved.get("chosen"))
        return SavedIdentities(by_name, chosen if chosen in by_name else "")

    def write(self, saved: SavedIdentities) -> None:
        identities = {name: vars(identity) for name, identity in saved.by_name.items()}
        whole = self._load() | {self._key: {"chosen": saved.chosen, "identities": identities}}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.exists():
                self._path.chmod(PRIVATE)
            replace_file(self._path, json.dumps(whole, indent=2).encode())
        except OSError as error:
            raise B4Error(f"Cannot save {self._path}: {error.strerror}.") from error

    def _load(self) -> JsonObject:
        """The whole file. One that cannot be read is an error, since a write would lose it."""
        try:
            return dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError) as error:
            raise B4Error(f"Cannot read {self._path}. Mend it or delete it.") from error


def require_identity_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise B4Error("Give the identity a name of up to 40 letters and digits, such as ada.")


def _texts(identity: object, key: str) -> dict[str, str]:
    return {name: str(text) for name, text in as_object(as_object(identity).get(key)).items()}
