"""An app's env file, read as its runtime reads it.

Only this module uses dotenv's private parser: its public functions only warn of a bad line.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.app.langgraph_file import LangGraphFile
from b4tui.core.errors import AppError, reading_app_file
from b4tui.core.text.secrets import secret_values

DEFAULT_ENV_FILE = ".env"
MODE_VARIABLE = "B4_PERMISSIONS_MODE"

# What JavaScript's `trim` removes. It takes a byte order mark, and leaves U+001C to U+001F.
_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def env_path(app: App, name: str | Path = DEFAULT_ENV_FILE) -> Path:
    """Where an env file is. As in B4, a relative name starts at the app root."""
    return Path(os.path.normpath(app.root / name))


def read_env_file(app: App, path: Path) -> dict[str, str]:
    """The variables that a file sets; none if it is missing."""
    if app.traits.lists_graphs and path == app.config_file:  # Its `env` is a mapping.
        return LangGraphFile.read(path).variables
    if app.traits.env_syntax == "node":
        return read_node_env(path)
    name = os.path.relpath(path, app.root)
    with reading_app_file(name):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (FileNotFoundError, IsADirectoryError):  # A virtualenv is often named `.env` too.
            return {}

    from dotenv.parser import parse_stream  # slow to import

    values = {}
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        if binding.error or "\0" in source or "=" in (binding.key or ""):
            blank_lines = source.removesuffix(source.lstrip()).count("\n")
            raise AppError(
                "This line is not NAME=value. Check its quotes, and that the file is UTF-8.",
                name,
                binding.original.line + blank_lines,
            )
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return _expanded(values) if app.traits.expands_env else values


def _expanded(values: dict[str, str]) -> dict[str, str]:
    from dotenv.main import resolve_variables

    resolved = resolve_variables(values.items(), override=False)
    return {name: value or "" for name, value in resolved.items()}


def readable_variables(app: App, path: Path) -> dict[str, str]:
    with suppress(AppError):  # The runtime cannot load the file either, and says why.
        return read_env_file(app, path)
    return {}


def secrets_in(app: App, path: Path) -> dict[str, str]:
    """The file's secrets by either parser, since a line that is misread still holds one."""
    dotenv_app = replace(app, kind="python") if app.traits.env_syntax == "node" else app
    values = secret_values(readable_variables(dotenv_app, path))
    for name, value in assignments(env_text(path)):
        values |= secret_values({name.removeprefix("export "): value})
    return values


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """Each name and value, repeats included, as B4's parser reads them. It is not dotenv."""
    for line in text.split("\n"):
        name, equals, value = (part.strip(_SPACE) for part in line.partition("="))
        if equals and not name.startswith("#"):
            quoted = value[:1] in ("'", '"') and value.endswith(value[0])
            yield name, value[1:-1] if quoted else value


def env_text(path: Path) -> str:
    """A file's text. As in B4, one that cannot be read counts as empty."""
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""


def read_node_env(path: Path) -> dict[str, str]:
    """The variables that B4 takes from a file. The first line to set a name wins."""
    values: dict[str, str] = {}
    for name, value in assignments(env_text(path)):
        # A process's environment has no empty name, and ends a string at a NUL.
        if name and "\0" not in name:
            values.setdefault(name, value.partition("\0")[0])
    return values
