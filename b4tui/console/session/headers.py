"""The headers that go with each request: given, typed, remembered, or an identity's."""

from __future__ import annotations

import os
import re
from dataclasses import astuple, replace
from pathlib import Path

from b4tui.client.address import header_secrets, parse_headers
from b4tui.console.session.identities import IdentityFile, SavedIdentity, require_identity_name
from b4tui.console.session.target import Target
from b4tui.console.session.user_file import UserFile
from b4tui.core.env.env_file import DEFAULT_ENV_FILE, env_path, readable_variables
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import Secrets

IDENTITY_VARIABLE = "B4TUI_IDENTITY"
# `TOKEN`, `$TOKEN` or `Bearer ${TOKEN}`. Only a known scheme, so that no secret is saved as one.
_REFERENCE = re.compile(r"((?:Bearer|Basic|Token) )?\$?\{?([A-Z_]\w*)\}?", re.ASCII | re.IGNORECASE)


class RequestHeaders:
    """The headers of one app or URL. Every method blocks.

    Outside an identity, only a variable's name is remembered. Both are kept in the user's own
    folder, since an app's files could otherwise have any variable sent.
    """

    def __init__(self, target: Target, secrets: Secrets) -> None:
        self.env_file: Path | None = target.env_file
        """The app's, where a variable that is not exported is looked up."""
        self._target = target
        self._secrets = secrets
        self._chosen = dict(target.given_headers)
        self._file = UserFile("headers.json")
        self._key = str(target.address or target.local_app.root)
        self._identities = IdentityFile(self._key)
        self.identity: str | None = None
        """The name of the identity in use, or "". It is None until the first `read`."""

    def read(self) -> dict[str, str]:
        """The headers to send. An identity's override the given, which override the remembered."""
        remembered = {name: self._look_up(text) for name, text in self.remembered().items()}
        pairs = [*remembered.items(), *self._chosen.items(), *self._of_identity().items()]
        # An identity's unset variable sends nothing, rather than someone else's header.
        latest = {name.lower(): (name, value) for name, value in pairs}
        headers = {name: value for name, value in latest.values() if value}
        self._secrets.add(header_secrets(headers))
        return parse_headers(map(": ".join, headers.items()), "A remembered header")

    def remembered(self) -> dict[str, str]:
        """The variable of each header, such as `Bearer $TOKEN`."""
        saved = self._file.read().get(self._key)
        return {name: str(text) for name, text in saved.items()} if isinstance(saved, dict) else {}

    def change(self, name: str, value: str, variable: str) -> None:
        """Send `value`, or else the variable's. With neither, the header is dropped."""
        _require_header(name, value)
        reference = self._reference(variable, value) if variable else ""
        saved = _without(self.remembered(), name) | ({name: reference} if reference else {})
        if saved != self.remembered() and (reference or not value):
            self._file.save(self._key, saved)
        self._chosen = _without(self._chosen, name) | ({name: value} if value else {})
        if name.lower() in map(str.lower, self._of_identity()):
            self.identity = ""  # Or its header would be sent in place of this one.

    def identities(self) -> dict[str, SavedIdentity]:
        return self._identities.read().by_name

    def use_identity(self, name: str) -> None:
        """Call as this identity, or with "" as none, here and in later consoles and commands."""
        self._identities.write(replace(self._identities.read(), chosen=name))
        self.identity = name

    def save_identity(self, identity: str, name: str, value: str, variable: str) -> None:
        """Give an identity a header. It is made if it is new."""
        require_identity_name(identity)
        _require_header(name, value)
        if bool(value) == bool(variable):
            raise B4Error("Give the header either a value or a variable.")
        saved = self._identities.read()
        old = saved.by_name.get(identity, SavedIdentity())
        new = saved.by_name[identity] = SavedIdentity(*(_without(d, name) for d in astuple(old)))
        if value:
            new.values[name] = value
        else:
            new.variables[name] = self._reference(variable, "")
        self._identities.write(saved)

    def remove_identity(self, name: str) -> None:
        saved = self._identities.read()
        saved.by_name.pop(name, None)
        self._identities.write(saved)

    def _of_identity(self) -> dict[str, str]:
        """The headers of the identity in use. A `--header` sets aside the one last chosen."""
        saved = self._identities.read()
        if self.identity is None:
            usual = "" if self._target.given_headers else saved.chosen
            name = os.environ.get(IDENTITY_VARIABLE, usual)
            if name and name not in saved.by_name:
                raise B4Error(
                    f"{IDENTITY_VARIABLE} names no identity of {self._target.name}. "
                    f"It has {', '.join(saved.by_name) or 'none'}; /as in the console saves one."
                )
            self.identity = name
        elif self.identity not in saved.by_name:  # Another console has removed it.
            self.identity = ""
        for each in saved.by_name.values():
            self._secrets.add(header_secrets(each.values))
        identity = saved.by_name.get(self.identity, SavedIdentity())
        found = {name: self._look_up(text) for name, text in identity.variables.items()}
        return identity.values | found

    def _reference(self, variable: str, value: str) -> str:
        """Check and spell a variable's reference. No error repeats it, as it may be a secret."""
        if not (match := _REFERENCE.fullmatch(variable)):
            raise B4Error("The variable must be a name, such as API_TOKEN or Bearer $API_TOKEN.")
        reference = f"{match[1] or ''}${match[2]}"
        found = self._look_up(reference)
        to_be_set = value and match[2].isupper() and match[2] not in value
        if not (found or to_be_set):
            raise B4Error(
                "That variable is set neither in the environment nor in the app's env file. "
                "Add it to the file, or type the value too."
            )
        parse_headers([f"name: {found}"], "The header")
        return reference

    def _look_up(self, reference: str) -> str:
        """The header's value, or nothing if its variable is not set."""
        scheme, _, name = reference.partition("$")
        value = os.environ.get(name)
        if not value and (app := self._target.app):
            file = env_path(app, self.env_file or DEFAULT_ENV_FILE)
            value = readable_variables(app, file).get(name)
        return scheme + value if value else ""


def _require_header(name: str, value: str) -> None:
    parse_headers([f"{name}: {value}"], "A header")
    if ":" in name:
        raise B4Error("Give only the header's name in its field.")


def _without(headers: dict[str, str], name: str) -> dict[str, str]:
    return {other: value for other, value in headers.items() if other.lower() != name.lower()}
