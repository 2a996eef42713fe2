"""Telling a run that is going on from one that was cut short, from its thread's row alone.

A Python runtime that starts a run names itself in the thread's metadata, and renews the row while
the run lasts. A reader judges the row and writes nothing, so it cannot undo another's run.
"""

from __future__ import annotations

import hashlib
import os
import socket
import sys
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from b4tui.core.clock import iso
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.thread_store import Thread

HEARTBEAT_S = 15
# Long enough for a missed heartbeat or two, and for clocks that differ between machines.
SILENCE_S = 60

_RUNNER = "b4tui:runner"


def runner_mark() -> JsonObject:
    """The patch of metadata that names this process as the one that has the thread's run."""
    return {_RUNNER: {"machine": _machine(), "pid": os.getpid()}}


def is_marked_by_us(thread: Thread) -> bool:
    return bool(thread.metadata.get(_RUNNER) == runner_mark()[_RUNNER])


def has_lost_its_runner(thread: Thread) -> bool:
    """Whether the thread is `busy` though its runner has died, or has fallen silent."""
    if thread.status != "busy":
        return False
    match thread.metadata.get(_RUNNER):
        case {"machine": machine, "pid": int(pid)} if machine == _machine() and not _exists(pid):
            return True
    return thread.updated_at < iso(datetime.now(UTC) - timedelta(seconds=SILENCE_S))


def as_reported(thread: Thread, *, cut_short: bool) -> Thread:
    """The thread as clients see it: without its runner, and marked if it was `cut_short`."""
    if not cut_short and _RUNNER not in thread.metadata:
        return thread
    metadata = {key: value for key, value in thread.metadata.items() if key != _RUNNER}
    if cut_short:
        return replace(thread, status="interrupted", metadata=metadata | {"cut_short": True})
    return replace(thread, metadata=metadata)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


@cache
def _machine() -> str:
    """An id shared by all processes that see the same pids, which two containers do not."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        name = f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        alone = sys.platform == "linux"  # With no /proc, the container is unknown.
        name = str(uuid.uuid4()) if alone else f"{socket.gethostname()} {uuid.getnode()}"
    return hashlib.sha256(name.encode()).hexdigest()[:16]
