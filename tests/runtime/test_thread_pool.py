"""Jobs share a thread, but one that blocks holds up no other."""

import sys
import threading
import time
from itertools import count

import pytest

from b4tui.runtime import thread_pool
from b4tui.runtime.thread_pool import SparingPool
from tests.support.waiting import PATIENCE_S


@pytest.fixture
def busy(monkeypatch):
    """The process never seems idle."""
    monkeypatch.setattr(time, "process_time", count(step=1000).__next__)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(thread_pool, "MAX_WAIT_S", 1000)


@pytest.mark.usefixtures("busy", "patient")
def test_jobs_take_turns_in_a_busy_process_and_all_end_before_the_pool_does():
    gate = threading.Event()
    with SparingPool(8) as pool:
        pool.submit(gate.wait, PATIENCE_S)
        failed, cancelled = pool.submit(sys.exit), pool.submit(pytest.fail)
        jobs = [pool.submit(threading.get_ident) for _ in range(20)]
        assert cancelled.cancel()
        gate.set()
    assert len({job.result(0) for job in jobs}) == 1
    assert isinstance(failed.exception(0), SystemExit)


@pytest.mark.parametrize("only_if", ["patient", "busy"], ids=["idle", "waited long"])
def test_jobs_that_wait_for_each_other_get_a_thread_each(request, only_if):
    request.getfixturevalue(only_if)
    meeting = threading.Barrier(20, timeout=PATIENCE_S)
    with SparingPool(32) as pool:
        for _ in range(2):
            jobs = [pool.submit(meeting.wait) for _ in range(20)]
            assert {job.result() for job in jobs} == {*range(20)}


def test_a_full_pool_holds_up_no_other():
    gate = threading.Event()
    with SparingPool(1) as full, SparingPool(1) as other:
        jobs = [full.submit(gate.wait, PATIENCE_S) for _ in range(4)]
        other.submit(gate.set)
        assert all(job.result() for job in jobs)
