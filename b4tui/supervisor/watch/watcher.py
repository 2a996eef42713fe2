"""Noticing saves, once each.

The system's events are only a hint to look. What changed comes from comparing snapshots, so it
does not matter how an editor saves, nor that an event falls between two sets of watches.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from b4tui.core.app.traits import AppKind
from b4tui.supervisor.process.waiting import finish
from b4tui.supervisor.watch.sources import SourceSnapshot, is_source, is_source_folder

# A save is over after this long without an event.
QUIET_MS = 40
# Unrelated writes that never pause delay a reload by this much at most.
MAX_DELAY_MS = 200
# A file that is gone or empty is probably halfway through a save.
HALF_SAVED_S = 0.25
_TICK_MS = 250


class Watcher:
    """A thread that watches an app's code, and calls back on the event loop."""

    def __init__(
        self,
        root: Path,
        on_change: Callable[[set[Path]], None],
        on_notice: Callable[[str], None],
        kind: AppKind,
    ) -> None:
        self._root = root
        self._kind = kind
        self._on_change = on_change
        self._on_notice = on_notice
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._snapshot = SourceSnapshot(kind)
        # Each maps a named file to when it was read. The loop replaces the first as a whole.
        self._wanted: dict[Path, int] = {}
        self._included: dict[Path, int] = {}
        self._polling: bool | None = None

    async def start(self, named: Iterable[Path]) -> None:
        """Begin to watch. Every save after this returns is reported."""
        self._wanted = self._included = dict.fromkeys(named, 0)
        self._adopt(
            await asyncio.to_thread(SourceSnapshot.take, self._root, self._wanted, self._kind)
        )
        self._thread.start()

    async def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            await finish(asyncio.to_thread(self._thread.join))

    def include(self, file: Path, read_at_ns: int) -> None:
        """Watch one more file. A save since it was read counts too."""
        self.include_all([file], read_at_ns)

    def include_all(self, files: Iterable[Path], read_at_ns: int) -> None:
        if fresh := {file: read_at_ns for file in files if file not in self._wanted}:
            self._wanted = self._wanted | fresh

    def _run(self) -> None:
        from watchfiles import watch

        while not self._stopping.is_set():
            events = watch(
                *self._snapshot.folders,
                watch_filter=None,
                debounce=MAX_DELAY_MS,
                step=QUIET_MS,
                stop_event=self._stopping,
                rust_timeout=_TICK_MS,
                yield_on_timeout=True,
                force_polling=self._polling,
                recursive=False,
                ignore_permission_denied=True,
            )
            try:
                with closing(events):
                    self._follow({Path(path) for _, path in batch} for batch in events)
            except (OSError, RuntimeError) as error:
                self._recover(error)

    def _follow(self, batches: Iterable[set[Path]]) -> None:
        """Report changes until the watches have to be set anew."""
        folders = self._snapshot.folders
        for count, paths in enumerate(batches):
            # A folder that was replaced has lost its watch, though its name is the same.
            replaced = not folders.isdisjoint(paths)
            if count == 0 or self._wanted is not self._included or any(map(self._matters, paths)):
                self._compare()
            if replaced or self._snapshot.folders != folders:
                return

    def _matters(self, path: Path) -> bool:
        return (
            is_source(path.name, self._kind)
            or path in self._snapshot.folders
            or any(file.is_relative_to(path) for file in self._snapshot.named)
            or (is_source_folder(self._root, path) and os.path.isdir(path))  # noqa: PTH112
        )

    def _compare(self) -> None:
        wanted = self._wanted
        deadline = time.monotonic() + HALF_SAVED_S
        while True:
            snapshot = SourceSnapshot.take(self._root, wanted, self._kind)
            changed = snapshot.changed_since(self._snapshot)
            whole = all(file in snapshot.files and snapshot.files[file].size for file in changed)
            if whole or time.monotonic() > deadline or self._stopping.wait(QUIET_MS / 1000):
                break
        for file in changed & (wanted.keys() - self._included.keys() - self._snapshot.files.keys()):
            if snapshot.files[file].modified_ns < wanted[file]:
                changed.remove(file)
        self._included = wanted
        self._adopt(snapshot)
        if changed:
            self._loop.call_soon_threadsafe(self._on_change, changed)

    def _adopt(self, snapshot: SourceSnapshot) -> None:
        for folder in snapshot.too_large - self._snapshot.too_large:
            self._notice(f"{folder} has too many folders to watch: saves deep in it do not reload.")
        self._snapshot = snapshot

    def _recover(self, error: Exception) -> None:
        # The other errors are temporary: a folder that just went, or a file name that is not text.
        out_of_watches = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
        if out_of_watches and not self._polling:
            self._polling = True
            self._notice(f"Cannot watch for saves ({error}), so polling for them instead.")
        if not self._stopping.wait(_TICK_MS / 1000):
            self._compare()

    def _notice(self, text: str) -> None:
        self._loop.call_soon_threadsafe(self._on_notice, text)
