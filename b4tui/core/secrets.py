"""Keeping secret values off screens and out of logs and exports."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Mapping

from b4tui.core.errors import B4Error
from b4tui.core.jsontext import dump_json

MASK = "••••••"
# A shorter value is no credential, and masking it would garble ordinary text.
MIN_SECRET_LENGTH = 8

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTHORIZATION)(_|$)"
    r"|_PWD(_|$)|PGPASSWORD",
    re.IGNORECASE,
)
# These say where a secret is, or what kind it is.
_ABOUT_A_SECRET = re.compile(r"_(DIR|ENDPOINT|FILE|HEADER|NAME|PATH|TYPE|UR[IL])$", re.IGNORECASE)
_GRANT = re.compile(r"b4ag_[\w-]+")
_URL_PASSWORD = re.compile(r"://([^/:@\s]*):([^/@\s]+)@")


def secret_values(environment: Mapping[str, str | None]) -> set[str]:
    """The values of variables named like a secret, and the passwords inside URLs."""
    values: set[str] = set()
    for name, value in environment.items():
        if value and _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
            values.add(value)
        # As in postgres:postgres, a password that is its user's name is an everyday word.
        values.update(word for user, word in _URL_PASSWORD.findall(value or "") if word != user)
    return values


def refuse_masks(*texts: str) -> None:
    """What was kept with a secret masked must not be used as if it were whole."""
    if any(MASK in text for text in texts):
        raise B4Error(f"{MASK} stands for a secret that was not kept. Type it again, or remove it.")


class Secrets:
    """Values to mask wherever they turn up. One that has been replaced stays a secret.

    A grant's token is known by its form, and always masked.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._longest_first: list[str] = []
        self._adding = threading.Lock()
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        fresh = {value for value in values if len(value) >= MIN_SECRET_LENGTH}
        fresh |= {dump_json(value)[1:-1] for value in fresh}  # Arguments are shown as JSON.
        with self._adding:
            self._longest_first = sorted(fresh.union(self._longest_first), key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._longest_first:
            text = text.replace(value, MASK)
        return _GRANT.sub(MASK, text) if "b4ag_" in text else text

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """Cut streamed text before an ending that the next piece could turn into a secret."""
        cut = len(text)
        for value in self._longest_first:
            start = text.find(value[0], max(0, len(text) - len(value) + 1))
            while 0 <= start < cut and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            if 0 <= start < cut:
                cut = start
        return text[:cut], text[cut:]
