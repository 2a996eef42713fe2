"""Saved identities: named sets of headers, each of which makes the console one user of an app."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from b4tui.console.session.user_file import UserFile
from b4tui.core.errors import B4Error
from b4tui.protocol.messages import as_object

_NAME = re.compile(r"\w[\w .@+-]{0,39}")


@dataclass
class SavedIdentity:
    values: dict[str, str] = field(default_factory=dict, repr=False)
    variables: dict[str, str] = field(default_factory=dict)
    """The headers that are looked up instead, each as `$TOKEN` or `Bearer $TOKEN`."""

    @property
    def header_names(self) -> list[str]:
        return [*self.values, *self.variables]


@dataclass
class SavedIdentities:
    by_name: dict[str, SavedIdentity] = field(default_factory=dict)
    chosen: str = ""


class IdentityFile:
    """The identities of one app or URL, so that no other server is sent them. Calls block.

    The file is in the user's own folder, and only they can read it.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._file = UserFile("identities.json", holds_secrets=True)

    def read(self) -> SavedIdentities:
        saved = as_object(self._file.read().get(self._key))
        by_name = {
            name: SavedIdentity(_texts(given, "values"), _texts(given, "variables"))
            for name, given in as_object(saved.get("identities")).items()
        }
        chosen = str(saved.get("chosen"))
        return SavedIdentities(by_name, chosen if chosen in by_name else "")

    def write(self, saved: SavedIdentities) -> None:
        identities = {name: vars(identity) for name, identity in saved.by_name.items()}
        self._file.save(self._key, {"chosen": saved.chosen, "identities": identities})


def require_identity_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise B4Error("Give the identity a name of up to 40 letters and digits, such as ada.")


def _texts(identity: object, key: str) -> dict[str, str]:
    return {name: str(text) for name, text in as_object(as_object(identity).get(key)).items()}
