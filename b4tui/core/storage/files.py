"""Reading and writing files so that no crash leaves half of one, and no link leads elsewhere.

A command can swap a folder for a link between the check of a path and its use. So a resolved path
is opened one name at a time, and a link on the way is an error.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from b4tui.core.errors import B4Error

PRIVATE = 0o600

# Linux can pass through a folder that it may not list.
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY)


@contextmanager
def folder_below(
    top: str | Path,
    names: Iterable[str],
    flags: int,
    *,
    shown_as: Path,
    make: Callable[[str, int], None] | None = None,
) -> Iterator[int]:
    """A descriptor of the folder that `names` lead to from `top`, following no link.

    `make` creates a name in a folder. An OSError here or inside the block names `shown_as`.
    """
    flags |= os.O_DIRECTORY | os.O_NOFOLLOW
    folder = None
    try:
        folder = os.open(top, flags)
        for name in names:
            if make:
                with suppress(FileExistsError):
                    make(name, folder)
            outer, folder = folder, os.open(name, flags, dir_fd=folder)
            os.close(outer)
        yield folder
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(shown_as)) from None
    finally:
        if folder is not None:
            os.close(folder)


def parent_folder(path: Path, *, create: bool = False) -> AbstractContextManager[int]:
    """A descriptor of the folder that holds a resolved path."""
    make = _make_folder if create else None
    return folder_below(path.anchor, path.parts[1:-1], _PASS_THROUGH, shown_as=path, make=make)


def _make_folder(name: str, folder: int) -> None:
    os.mkdir(name, dir_fd=folder)


def open_without_links(path: Path) -> BinaryIO:
    """Open a resolved path for reading."""
    with parent_folder(path) as folder:
        _mode_of_regular(path, folder)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        return os.fdopen(os.open(path.name, flags, dir_fd=folder), "rb")


def list_without_links(path: Path) -> list[str]:
    """The names in a resolved folder."""
    with parent_folder(path) as folder:
        listed = os.open(path.name or ".", os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            return os.listdir(listed)  # noqa: PTH208
        finally:
            os.close(listed)


def replace_without_links(
    path: Path,
    content: bytes,
    new_mode: int = PRIVATE,
    *,
    last_check: Callable[[], None] = lambda: None,
) -> None:
    """Replace a resolved path atomically, keeping its mode, and make any folders above it.

    `last_check` is called once the content is on disk, and may raise to leave the path as it is.
    """
    draft = f"{path.name[:50]}.{os.urandom(4).hex()}.tmp"
    with parent_folder(path, create=True) as folder:
        try:
            mode = _mode_of_regular(path, folder)
        except FileNotFoundError:
            mode = None
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, new_mode if mode is None else PRIVATE, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
                if mode is not None:
                    os.fchmod(descriptor, mode)
            last_check()
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def replace_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically, keeping its mode and any symlink to it. A new file is private."""
    replace_without_links(path.resolve(), content)


def require_regular(status: os.stat_result) -> None:
    """Refuse all but a regular file, since opening a pipe could block for ever."""
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "It is a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file")


def _mode_of_regular(path: Path, folder: int) -> int:
    require_regular(status := os.lstat(path.name or ".", dir_fd=folder))
    return stat.S_IMODE(status.st_mode)


def file_version(path: str | Path) -> tuple[int, ...]:
    """A file's time of change, size and inode. Empty if there is no such file."""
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
