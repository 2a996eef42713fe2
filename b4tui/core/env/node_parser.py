"""B4's own parser of env files, which is simpler than dotenv and than most people expect."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# What JavaScript's `trim` removes. It takes a byte order mark, and leaves U+001C to U+001F.
_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


class Assignment(NamedTuple):
    line: int
    name: str
    value: str


def assignments(text: str) -> Iterator[Assignment]:
    """Every line that sets a variable, repeats included."""
    for number, line in enumerate(text.split("\n"), 1):
        name, equals, value = (part.strip(_SPACE) for part in line.partition("="))
        if equals and not name.startswith("#"):
            quoted = value[:1] in ("'", '"') and value.endswith(value[0])
            yield Assignment(number, name, value[1:-1] if quoted else value)


def env_text(path: Path) -> str:
    """A file's text. As in B4, one that cannot be read counts as empty."""
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""


def read_node_env(path: Path) -> dict[str, str]:
    """The variables that B4 takes from a file. The first line to set a name wins."""
    values: dict[str, str] = {}
    for _, name, value in assignments(env_text(path)):
        # A process's environment has no empty name, and ends a string at a NUL.
        if name and "\0" not in name:
            values.setdefault(name, value.partition("\0")[0])
    return values
