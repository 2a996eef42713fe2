"""The processes that commands start, so that none outlives its run."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from subprocess import Popen

import psutil

# A process stuck in the kernel, or one that became another user's, cannot be ended.
GIVE_UP_S = 2.0
POLL_S = 0.002


@dataclass(eq=False)
class Job:
    """One command's processes: its group, those that have its mark, and their offspring."""

    run: Jobs
    confined: bool
    mark: str = field(default_factory=lambda: f"B4TUI_JOB_{os.urandom(8).hex()}")
    """The name of a variable, which a process keeps when it leaves the group."""
    process: Popen[bytes] | None = None
    was_refused: bool = False
    """Whether the broker refused a call. What the kernel itself refuses is not reported."""

    @property
    def group(self) -> int | None:
        """The job's process group, or None once another process has taken its number."""
        if self.process is None:
            return None
        reused = self.process.returncode is not None and psutil.pid_exists(self.process.pid)
        return None if reused else self.process.pid

    def may_signal(self, target: int) -> bool:
        """Whether a process, or the group `-target`, is one of this run's confined commands."""
        os.kill(target, 0)  # Raises as the caller's own call would, if there is no such target.
        is_ours = _member_test([job for job in self.run.jobs if job.confined])
        members = [target] if target > 0 else (p for p in psutil.pids() if _group(p) == -target)
        return any(is_ours(pid) or any(map(is_ours, _ancestors(pid))) for pid in members)


class Jobs:
    """The jobs of one run."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []

    def add(self, *, confined: bool) -> Job:
        self.jobs.append(Job(self, confined))
        return self.jobs[-1]


def end_jobs(jobs: Collection[Job]) -> None:
    """Kill every process of these jobs, and wait until they have gone. Blocks."""
    deadline = time.monotonic() + GIVE_UP_S
    is_ours = _member_test(jobs)
    while (left := _running(is_ours)) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(POLL_S)
    # A group's last process may have been forking faster than it could be listed.
    for group in filter(None, (job.group for job in jobs)):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def _member_test(jobs: Collection[Job]) -> Callable[[int], bool]:
    groups = {group for job in jobs if (group := job.group)}
    marks = {job.mark for job in jobs}

    def is_member(pid: int) -> bool:
        with suppress(psutil.Error, OSError):
            return _group(pid) in groups or not marks.isdisjoint(psutil.Process(pid).environ())
        return False

    return is_member


def _running(is_member: Callable[[int], bool]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for pid in filter(is_member, psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process not in found and process.status() != psutil.STATUS_ZOMBIE:
                found |= {process, *process.children(recursive=True)}
    return found


def _group(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid)
    return None


def _ancestors(pid: int) -> list[int]:
    with suppress(psutil.Error):
        return [parent.pid for parent in psutil.Process(pid).parents()]
    return []
