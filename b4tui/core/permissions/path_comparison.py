"""Comparing paths as the file system does. Every function here may read the disk.

One file can have many paths: through symbolic and hard links, a second mount, or another letter
case on a disk that ignores it. So what exists is compared by inode, and only the rest by name.
"""

from __future__ import annotations

import os
import stat
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MAX_SEARCHED_ENTRIES = 50_000


def real_path(path: str | Path) -> Path:
    return Path(path if "\0" in str(path) else os.path.realpath(path))


def is_within(path: Path, place: Path) -> bool:
    """Whether `path` is `place` or lies under it. Neither has to exist."""
    return starts_with(path, f"{real_path(place)}/".replace("//", "/"))


def starts_with(path: Path, prefix: str) -> bool:
    """Whether `path` has a spelling that starts with `prefix`, which may end within a name."""
    if f"{path}/".startswith(prefix):
        return True
    folder = Path(prefix.rpartition("/")[0] or "/")
    anchor, identity = next((p, s) for p in (folder, *folder.parents) if (s := _status(p)))
    rest = prefix.removeprefix(str(anchor)).lstrip("/")
    for ancestor in (path, *path.parents):
        if (status := _status(ancestor)) and os.path.samestat(status, identity):
            below = f"{path.relative_to(ancestor)}/" if ancestor != path else ""
            if below.startswith(rest):
                return True
            if fold_case(below).startswith(fold_case(rest)) and _ignores_case(anchor):
                return True
    return False


def overlaps(folder: str, prefix: str) -> bool:
    """Whether a path under `folder` can start with `prefix`. Both must be real paths."""
    # The names rule out nearly every pair, and asking the disk about each would slow a command.
    ours, theirs = fold_case(f"{folder.rstrip('/')}/"), fold_case(prefix)
    if not (ours.startswith(theirs) or theirs.startswith(ours)):
        return False
    return starts_with(Path(folder), prefix) or is_within(Path(prefix), Path(folder))


def is_linked_into(file: Path, place: Path) -> bool:
    """Whether `file` is a hard link to a file under the folder `place`."""
    status = _status(file)
    if status is None or status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
        return False
    twins = (_status(Path(entry)) for entry in walk(place) if entry.inode() == status.st_ino)
    return any(twin and os.path.samestat(twin, status) for twin in twins)


def walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    """The first `MAX_SEARCHED_ENTRIES` entries under a folder, nearest first, following no link."""

    def entries() -> Iterator[os.DirEntry[str]]:
        waiting = deque([str(folder)])
        while waiting:
            with suppress(OSError, ValueError), os.scandir(waiting.popleft()) as listing:
                for entry in listing:
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)

    return islice(entries(), MAX_SEARCHED_ENTRIES)


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFD", text).casefold()


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def _ignores_case(folder: Path) -> bool:
    """Whether a folder ignores letter case. With no name to try it on, that is assumed."""
    for path in (*map(Path, islice(walk(folder), 10)), folder, *folder.parents):
        if path.name != path.name.swapcase() and (status := _status(path)):
            other = _status(path.with_name(path.name.swapcase()))
            return other is not None and os.path.samestat(status, other)
    return True
