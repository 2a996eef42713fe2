"""Thread pools that share one thread for as long as more would not help.

A turn hands some fifteen short jobs to threads. With a thread for each, a busy runtime spends a
quarter of its time passing the GIL among them, since every SQLite call and file access lets it go.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for_all
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

CHECK_S = 0.005
"""How often to check whether jobs are waiting behind one that blocks."""
MAX_WAIT_S = 0.1
"""How long a job waits for its turn, however busy the process is."""

P = ParamSpec("P")
T = TypeVar("T")


class _Job(NamedTuple):
    call: Callable[[], Any]
    future: Future[Any]
    submitted_at: float
    pool: ThreadPoolExecutor

    def run(self) -> None:
        if self.future.set_running_or_notify_cancel():
            try:
                self.future.set_result(self.call())
            except BaseException as error:
                self.future.set_exception(error)


class _Dispatcher:
    """Jobs take turns. Once the process idles or one has waited long, each gets its own thread."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(sys.maxsize, "jobs")
        self._lock = threading.Lock()
        self._line: deque[_Job] | None = None
        """The jobs that wait for the thread which is taking them in turn, if there is one."""
        self._is_watched = False

    def add(self, job: _Job) -> None:
        with self._lock:
            if self._line is None:
                self._threads.submit(self._work, line := deque[_Job]())
                self._line = line
            elif not self._is_watched:
                self._threads.submit(self._watch)
                self._is_watched = True
            self._line.append(job)

    def _work(self, line: deque[_Job]) -> None:
        while True:
            with self._lock:
                if not line:
                    if self._line is line:
                        self._line = None
                    return
                job = line.popleft()
            job.run()

    def _watch(self) -> None:
        while True:
            began, cpu_before = time.monotonic(), time.process_time()
            time.sleep(CHECK_S)
            now = time.monotonic()
            is_idle = time.process_time() - cpu_before < (now - began) / 2
            with self._lock:
                if not self._line:
                    self._is_watched = False
                    return
                if is_idle or now - self._line[0].submitted_at > MAX_WAIT_S:
                    self._spread(self._line)

    def _spread(self, line: deque[_Job]) -> None:
        """Give each job a thread. Later jobs form a new line, away from the one that blocks."""
        self._line = None
        with suppress(RuntimeError):  # A pool is shutting down, so the rest keep their turns.
            while line:
                ThreadPoolExecutor.submit(line[0].pool, line[0].run)
                line.popleft()


_dispatcher = _Dispatcher()


class SparingPool(ThreadPoolExecutor):
    """A pool whose own threads take only the jobs that cannot wait for the shared one."""

    def __init__(self, max_workers: int, thread_name_prefix: str = "") -> None:
        super().__init__(max_workers, thread_name_prefix)
        self._unfinished: set[Future[Any]] = set()
        self._is_closed = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._is_closed:
            raise RuntimeError("The pool has been shut down")
        future: Future[T] = Future()
        _dispatcher.add(_Job(partial(fn, *args, **kwargs), future, time.monotonic(), self))
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_closed = True
        if cancel_futures:
            for future in self._unfinished.copy():
                future.cancel()
        if wait:
            wait_for_all(self._unfinished.copy())
        super().shutdown(wait)
