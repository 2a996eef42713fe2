"""An app's env file, read as its runtime reads it.

Only this module uses dotenv's private parser: its public functions only warn of a bad line.
"""

from __future__ import annotations

import io
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.env.node_parser import assignments, env_text, read_node_env
from b4tui.core.errors import AppError
from b4tui.core.text.secrets import secret_values

DEFAULT_ENV_FILE = ".env"
MODE_VARIABLE = "B4_PERMISSIONS_MODE"


def env_path(app: App, name: str | Path = DEFAULT_ENV_FILE) -> Path:
    """Where an env file is. As in B4, a relative name starts at the app root."""
    return Path(os.path.normpath(app.root / name))


def read_env_file(app: App, path: Path) -> dict[str, str]:
    """The variables that a file sets; none if it is missing. `${NAME}` stays as it is, as in B4."""
    if app.traits.env_syntax == "node":
        return read_node_env(path)
    name = os.path.relpath(path, app.root)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # A virtualenv is often named `.env` too.
        return {}
    except UnicodeDecodeError as error:
        raise AppError("This file is not UTF-8. Save it as UTF-8.", name) from error
    except OSError as error:
        raise AppError(f"Cannot read this file: {error.strerror}.", name) from error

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
    return values


def readable_variables(app: App, path: Path) -> dict[str, str]:
    with suppress(AppError):  # The runtime cannot load the file either, and says why.
        return read_env_file(app, path)
    return {}


def secrets_in(app: App, path: Path) -> dict[str, str]:
    """The file's secrets by either parser, since a line that is misread still holds one."""
    values = secret_values(readable_variables(replace(app, kind="python"), path))
    for _, name, value in assignments(env_text(path)):
        values |= secret_values({name.removeprefix("export "): value})
    return values
