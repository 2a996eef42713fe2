"""Keeping secret values off screens and out of logs and exports."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

MASK = "••••••"
# A shorter value is no credential, and masking it would garble ordinary text.
MIN_SECRET_LENGTH = 8

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?)$|SECRET_|PGPASSWORD",
    re.IGNORECASE,
)
_GRANT = re.compile(r"b4ag_[\w-]+")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def secret_values(environment: Mapping[str, str | None]) -> set[str]:
    """The values of variables named like a secret, and the passwords inside URLs."""
    values: set[str] = set()
    for name, value in environment.items():
        if value and _SECRET_NAME.search(name):
            values.add(value)
        values.update(_URL_PASSWORD.findall(value or ""))
    return values


class Secrets:
    """Values to mask wherever they turn up. One that has been replaced stays a secret.

    A grant's token is known by its form, and always masked.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._longest_first: list[str] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        fresh = {value for value in values if len(value) >= MIN_SECRET_LENGTH}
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
