"""Noticing that another process has written a file, while the event loop sleeps."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

POLL_S = 0.4
REST_S = 20
"""The longest sleep of a loop that the poller wakes, so that it sees what no file showed."""

Files = Callable[[], Iterable[Path]]


class FilePoller:
    """Polls files from one thread, which costs less than watches that SQLite keeps busy."""

    def __init__(self) -> None:
        self._watches: list[tuple[Files, Callable[[], object]]] = []
        self._stopping = threading.Event()

    def watch(self, files: Files, changed: asyncio.Event) -> None:
        """Set `changed` when a file changes. `files` is called from the poller's thread."""
        loop = asyncio.get_running_loop()
        self._watches.append((files, lambda: loop.call_soon_threadsafe(changed.set)))
        if len(self._watches) == 1:
            threading.Thread(target=self._poll, name="file-poller", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _poll(self) -> None:
        seen: dict[Files, object] = {}
        with suppress(RuntimeError):  # The loop has closed.
            while not self._stopping.wait(POLL_S):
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
    """A file's time and size. An empty one counts as none: reading a database makes one."""
    with suppress(OSError):
        if (status := path.stat()).st_size:
            return status.st_mtime_ns, status.st_size
    return None
