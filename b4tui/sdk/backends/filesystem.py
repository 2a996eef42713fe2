"""`backends.filesystem`, and its default: this machine's disk."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from b4tui.core.errors import B4Error
from b4tui.core.files import replace_file


class FilesystemBackend(Protocol):
    """Plain functions, called from worker threads. The model is told of any exception."""

    def real_path(self, path: Path) -> Path:
        """Where an absolute path really leads, existing or not. The other methods get this."""

    def read_file(self, path: Path, max_bytes: int) -> bytes:
        """The file's start, up to `max_bytes`."""

    def write_file(self, path: Path, content: bytes) -> None:
        """Create or replace the file, and any folders above it."""

    def list_dir(self, path: Path) -> Iterable[str]:
        """The bare names in a folder."""


class LocalFilesystem:
    def real_path(self, path: Path) -> Path:
        resolved = Path(os.path.realpath(path))
        # At a symlink loop, realpath gives up and leaves the links after it unresolved.
        if any(part.is_symlink() for part in (resolved, *resolved.parents)):
            raise B4Error(f"{path} leads through a loop of symbolic links")
        return resolved

    def read_file(self, path: Path, max_bytes: int) -> bytes:
        _require_regular(path)
        with path.open("rb") as stream:
            return stream.read(max_bytes)

    def write_file(self, path: Path, content: bytes) -> None:
        if path.exists():
            _require_regular(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        # This gives a new file the usual mode, and fails on a file that is read-only.
        path.open("ab").close()
        replace_file(path, content)

    def list_dir(self, path: Path) -> Iterable[str]:
        return [entry.name for entry in path.iterdir()]


def _require_regular(path: Path) -> None:
    """Opening a pipe or a device could block for ever."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise B4Error(f"{path} is not a regular file")
