"""The imported files that a save can change: those of the app and of editable packages."""

from __future__ import annotations

import sys
import sysconfig
from itertools import takewhile
from pathlib import Path

import b4tui

_FOREIGN = (f"{sysconfig.get_path('stdlib')}/", f"{Path(b4tui.__file__).parent}/")

_library_files: list[str] = []
_last_library = ""


def imported_files() -> list[str]:
    """The files of all imported modules but Python's own, b4tui's and installed packages'."""
    found = []
    # Reading a module writes its reference count, which would copy its page in a fork.
    for name in _names_since(_last_library):
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if (
            isinstance(file, str)
            and file.startswith("/")
            and "/site-packages/" not in file
            and "/dist-packages/" not in file
            and not file.startswith(_FOREIGN)
        ):
            found.append(file)
    return [*_library_files, *reversed(found)]


def remember_libraries() -> None:
    """Record the modules imported so far, so later calls skip them. Call before any app loads."""
    global _library_files, _last_library
    _library_files, _last_library = imported_files(), next(reversed(sys.modules))


def _names_since(last: str) -> list[str]:
    """Later modules, newest first. The loop is in C, so no other thread imports during it."""
    return list(takewhile(last.__ne__, reversed(sys.modules)))
