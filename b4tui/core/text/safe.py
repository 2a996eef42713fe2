"""The one step that makes outside text fit to show: secrets masked, controls spelt out, then cut.

Documents, rows, bars, dialogs, notices and printers take this step themselves, so they may be given
any `str`. Call it directly to choose another form, to cut text, or to draw by other means.
"""

from __future__ import annotations

import os

from b4tui.core.text import characters as characters
from b4tui.core.text.secrets import Secrets, secret_values

SECRETS = Secrets(secret_values(os.environ))
"""Every secret that this process has met."""


class Text(str):
    """Text that is safe already, and so is not masked again. A slice of it is a plain `str`."""

    __slots__ = ()


def prose(text: str, limit: int | None = None) -> Text:
    """Safe text of any number of lines. Past `limit` characters it ends with an ellipsis."""
    if not isinstance(text, Text):
        text = Text(characters.printable(SECRETS.mask(text)))
    return text if limit is None or len(text) <= limit else Text(f"{text[:limit]}…")


def line(text: str, limit: int | None = None) -> Text:
    """One line of at most `limit` characters, with one space between words."""
    text = prose(text)
    joined = " ".join(text.split(maxsplit=limit or -1)[:limit])
    # Closing a gap can complete a secret that has a space in it.
    return Text((joined if joined == text else SECRETS.mask(joined))[:limit])


def cell(text: str) -> Text:
    """A piece of a row. Unlike `line`, it keeps the spaces that align it."""
    text = prose(text)
    return prose(text.replace("\n", " ").replace("\t", " ")) if not text.isprintable() else text


def revealed(text: str) -> Text:
    """Text that the user is about to approve: every character that could hide is spelt out."""
    return Text(characters.revealed(SECRETS.mask(text)))


def revealed_line(text: str, limit: int | None = None) -> Text:
    return Text(revealed(text).replace("\n", "␊")[:limit])


def json(text: str) -> Text:
    """JSON that stays JSON: whatever could drive a terminal becomes an escape."""
    return Text(characters.printable_json(SECRETS.mask(text)))
