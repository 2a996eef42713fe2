"""Writing a file so that a reader, or a crash, never meets half of it."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from b4tui.core.errors import B4Error


def replace_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically, keeping its mode and any symlink to it. A new file is private."""
    target = path.resolve()
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f"{target.name}.", suffix=".tmp")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def file_version(path: str | Path) -> tuple[int, ...]:
    """The time of its last change, its size and its inode. Empty if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return status.st_ctime_ns, status.st_size, status.st_ino


def write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise B4Error(f"Cannot write {path}: {error.strerror}. Choose another name.") from error
