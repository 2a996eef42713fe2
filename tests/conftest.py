"""How the suite is run. The fixtures that folders share are in `support/fixtures.py`."""

import gc
import os
import signal

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.fixtures"]

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

# By default the collector walks the libraries' objects again and again while they are imported.
gc.set_threshold(50_000)

# A background job ignores SIGINT and SIGQUIT, and nohup SIGHUP. Unlike a handler, that would pass
# to each process that a test starts.
for ending in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(ending) is signal.SIG_IGN:
        signal.signal(ending, lambda *_: None)

MAX_WORKERS = 16
# Kills, random input, whole walks and outside servers, which only `scripts/test -m slow` runs.
SLOW = (
    "faults/",
    "docs/test_testing_page.py",
    "docs/test_tutorial.py",
    "evals/test_graph_replay.py",
    "evals/test_mcp_replay.py",
    "runtime/sandboxes/test_sandbox_kills.py",
    "runtime/test_lazy_libraries.py",
    "runtime/test_mcp.py",
    "runtime/test_random_threads.py",
    "sdk/postgres/",
    "sdk/sandbox/test_kills.py",
    "supervisor/node/",
    "supervisor/test_debug_port.py",
    "supervisor/test_lasting.py",
    "supervisor/test_sharing.py",
    "ui/test_faults.py",
    "ui/test_outside_text.py",
    "ui/test_random_input.py",
    "ui/test_terminal.py",
)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """A test spends half its time waiting for a process or a timer, so workers share a core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(2 * cores + 1, MAX_WORKERS)


@pytest.hookimpl(tryfirst=True)  # `-m` chooses among the marked tests afterwards.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker("slow")
    # Started last, the longest tests would leave the other workers idle.
    items.sort(key=lambda item: item.path.parent.name != "faults")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: is left out by a bare scripts/test")


def pytest_collection_finish():
    gc.freeze()
