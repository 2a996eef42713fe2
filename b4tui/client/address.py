"""Where a server is, and the headers that it wants."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from b4tui.core.errors import B4Error
from b4tui.core.providers import is_loopback

_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:[ \t]*([ -~]*?)\s*", re.ASCII)


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, url: str, headers: Iterable[str] = ()) -> Address:
        """Check what the user typed. No message repeats it, since it may hold a credential."""
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or parts.query or parts.fragment or not url.strip().isprintable():
            raise B4Error("--url must be a server's base URL, such as http://127.0.0.1:3000.")
        pairs = [_HEADER.fullmatch(header) for header in headers]
        if not all(pairs):
            raise B4Error('Each --header must be "Name: value", in ASCII and on one line.')
        return cls(parts.geturl().rstrip("/"), {pair[1]: pair[2] for pair in pairs if pair})

    def __str__(self) -> str:
        """The URL without its credentials."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def secrets(self) -> list[str]:
        values = list(self.headers.values())
        tokens = [value.rpartition(" ")[2] for value in values]
        return [*values, *tokens, unquote(urlsplit(self.url).password or "")]

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.url)


def thread_path(thread_id: str, endpoint: str = "") -> str:
    return f"/threads/{segment(thread_id)}/{endpoint}".removesuffix("/")


def segment(text: str) -> str:
    # Dots too, or an id of `..` would climb the path.
    return quote(text, safe="", errors="replace").replace(".", "%2E")
