"""`backends.filesystem`, and its default: this machine's disk."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from b4tui.core.errors import B4Error
from b4tui.core.storage.files import list_without_links, open_without_links, replace_without_links


class FilesystemBackend(Protocol):
    """The file tools' disk. Methods run in worker threads, and the model sees any exception."""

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
        with open_without_links(path) as stream:
            return stream.read(max_bytes)

    def write_file(self, path: Path, content: bytes) -> None:
        # A rename would replace a file that is read-only.
        if path.exists() and not os.access(path, os.W_OK):
            raise B4Error(f"{path} is read-only")
        replace_without_links(path, content, new_mode=0o666)

    def list_dir(self, path: Path) -> Iterable[str]:
        return list_without_links(path)
