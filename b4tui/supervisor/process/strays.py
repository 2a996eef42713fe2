"""Finding and ending the processes that a child left behind."""

from __future__ import annotations

import os
import time
from contextlib import suppress

import psutil

GRACE_S = 0.3
# A process stuck in the kernel, or one that became another user's, cannot be ended.
GIVE_UP_S = 3.0
POLL_S = 0.01


def end_strays(guardian: int, mark: str) -> None:
    """End whatever is in the guardian's session or has `mark` in its environment, with offspring.

    The guardian must be running or not yet reaped, so that its id cannot be anyone else's.
    """
    started = time.monotonic()
    asked: set[psutil.Process] = set()
    while strays := _find(guardian, mark, asked):
        waited = time.monotonic() - started
        if waited > GIVE_UP_S:
            return
        for process in strays:
            with suppress(psutil.Error):
                if waited > GRACE_S:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= strays
        time.sleep(POLL_S)


def _find(guardian: int, mark: str, known: set[psutil.Process]) -> set[psutil.Process]:
    found: list[psutil.Process] = []
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid == guardian or process.status() == psutil.STATUS_ZOMBIE:
                continue
            children.setdefault(process.ppid(), []).append(process)
            if process in known or os.getsid(pid) == guardian or mark in process.environ():
                found.append(process)
    found += children.pop(guardian, [])
    for process in found:
        found += children.pop(process.pid, [])
    return set(found)
