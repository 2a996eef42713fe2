"""More processes for a long replay, which waits for nothing and so is bound by one core."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.evals.report import CaseReport, EvalOptions

MAX_PROCESSES = 4
BYTES_FOR_A_PROCESS = 16 * 1024
"""Bytes of eval files: about 50 short cases. Fewer would not repay loading the app again."""

Deliver = Callable[[int, CaseReport], None]


def process_count(app: App, options: EvalOptions) -> int:
    """How many processes are worth having, this one included. Forking is safe only on Linux."""
    if options.mode != "replay" or options.cases or sys.platform != "linux":
        return 1
    size = 0
    for file in options.files:
        with suppress(OSError):  # Loading it reports that.
            size += (app.root / file).stat().st_size
    worthwhile = size * options.repeat // BYTES_FOR_A_PROCESS
    return max(min(worthwhile, len(os.sched_getaffinity(0)), options.jobs, MAX_PROCESSES), 1)


class WorkerProcesses:
    """Of `count` processes, this is the first, and each takes every `count`th case.

    They are forked before the app loads, so they share its libraries and none of its connections.
    """

    def __init__(self, count: int, work: Callable[[int, Deliver], None]) -> None:
        self.count = count
        self._pipes: list[Connection] = []
        self._reports: defaultdict[int, asyncio.Future[CaseReport]] = defaultdict(asyncio.Future)
        for index in range(1, count):
            ours, theirs = multiprocessing.Pipe(duplex=False)
            if os.fork() == 0:
                _serve(work, index, theirs)
            theirs.close()
            self._pipes.append(ours)

    def listen(self, total: int) -> None:
        """Begin to take the reports of `total` cases in all."""
        for index, pipe in enumerate(self._pipes, 1):
            numbers = range(index, total, self.count)
            asyncio.get_running_loop().add_reader(pipe, self._receive, pipe, numbers)

    def report_of(self, number: int) -> asyncio.Future[CaseReport] | None:
        """A case's report to come, or None if the case is this process's own."""
        return self._reports[number] if number % self.count else None

    def _receive(self, pipe: Connection, numbers: range) -> None:
        try:
            number, report = pipe.recv()
            self._reports[number].set_result(report)
        except (EOFError, OSError):
            asyncio.get_running_loop().remove_reader(pipe)
            if lost := next((n for n in numbers if not self._reports[n].done()), None):
                problem = "A process that was running cases ended early. --jobs 1 shows why."
                self._reports[lost].set_exception(B4Error(problem))


def _serve(work: Callable[[int, Deliver], None], index: int, pipe: Connection) -> None:
    try:
        work(index, lambda number, report: pipe.send((number, report)))
    finally:
        os._exit(0)  # The first process meets any fault in the app or its evals too.
