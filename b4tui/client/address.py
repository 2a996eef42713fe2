"""Where a server is, and the headers that it wants."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from b4tui.core.errors import B4Error
from b4tui.core.models.providers import is_loopback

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
        return cls(parts.geturl().rstrip("/"), parse_headers(headers))

    def __str__(self) -> str:
        """The URL without its credentials."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def secrets(self) -> list[str]:
        return [*header_secrets(self.headers), unquote(urlsplit(self.url).password or "")]

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.url)


def parse_headers(lines: Iterable[str], subject: str = "Each --header") -> dict[str, str]:
    """Read `Name: value` lines. No message repeats one, since it may hold a credential."""
    pairs = [_HEADER.fullmatch(line) for line in lines]
    if not all(pairs):
        raise B4Error(f'{subject} must be "Name: value", in ASCII and on one line.')
    return {pair[1]: pair[2] for pair in pairs if pair}


def header_secrets(headers: Mapping[str, str]) -> list[str]:
    """Each value, and the token that follows a scheme such as `Bearer`."""
    return [*headers.values(), *(value.rpartition(" ")[2] for value in headers.values())]


def thread_path(thread_id: str, endpoint: str = "") -> str:
    return f"/threads/{segment(thread_id)}/{endpoint}".removesuffix("/")


def segment(text: str) -> str:
    # Dots too, or an id of `..` would climb the path.
    return quote(text, safe="", errors="replace").replace(".", "%2E")
