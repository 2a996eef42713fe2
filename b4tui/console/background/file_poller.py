"""Noticing that another process has written a file, while the event loop sleeps."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

BEAT_S = 0.4
REST_S = 20
"""How long a loop that has the pulse may sleep. It then catches whatever no file showed."""

Files = Callable[[], Iterable[Path]]


class FilePoller:
    """A `stat` from one thread costs less than the system's watches, which SQLite keeps busy."""

    def __init__(self) -> None:
        self._watches: list[tuple[Files, Callable[[], object]]] = []
        self._stopping = threading.Event()

    def watch(self, files: Files, changed: asyncio.Event) -> None:
        """`files` is called from the pulse's own thread."""
        loop = asyncio.get_running_loop()
        self._watches.append((files, lambda: loop.call_soon_threadsafe(changed.set)))
        if len(self._watches) == 1:
            threading.Thread(target=self._beat, name="pulse", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _beat(self) -> None:
        seen: dict[Files, object] = {}
        with suppress(RuntimeError):  # The loop has closed.
            while not self._stopping.wait(BEAT_S):
                for files, wake in self._watches:
                    if seen.get(files) != (now := [*map(_written, files())]):
                        seen[files] = now
                        wake()


def database_files(*databases: Path) -> Files:
    files = [
        database.with_name(database.name + end) for database in databases for end in ("", "-wal")
    ]
    return lambda: files


def _written(path: Path) -> tuple[int, int] | None:
    """An empty file counts as none, since merely reading a database makes an empty log."""
    with suppress(OSError):
        if (status := path.stat()).st_size:
            return status.st_mtime_ns, status.st_size
    return None
