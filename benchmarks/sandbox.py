"""What a thread's `runBash` pays for its sandbox, and what an idle one holds.

A command goes the runtime's way: the thread's sandbox and tools, the rules, then the provider.
A first command also pays for recording, seeding and trying the sandbox.
"""

from __future__ import annotations

import asyncio
import shutil
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

import psutil

from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.runs.thread_workspaces import ThreadWorkspaces
from benchmarks.table import Figure
from tests.support.apps import write_app
from tests.support.runtime import CHAT
from tests.support.sandboxed_app import PROVIDER, SEEDED, sandboxed
from tests.support.sandboxes import Podman, private_podman

THREADS = 200
CONTAINER_ROUNDS = 25


def figures() -> Iterator[Figure]:
    if shutil.which("bwrap"):
        yield from asyncio.run(_bubblewrap())
    if shutil.which("podman"):
        with private_podman() as podman:
            yield from asyncio.run(_container(podman))


async def _bubblewrap() -> list[Figure]:
    before = _descendants()
    async with _app(THREADS) as (workspaces, threads):
        first = [await _milliseconds(_true(workspaces, thread)) for thread in threads]
        later = [await _milliseconds(_true(workspaces, thread)) for thread in threads]
        idle = _descendants() - before
    async with _app(20, keys="'network': {'mode': 'allow'}") as (workspaces, threads):
        online = [await _milliseconds(_true(workspaces, thread)) for thread in threads]
    return [
        Figure("A new thread's first command, bubblewrap", median(first), "ms", most=50),
        Figure("The same, with a network", median(online), "ms", most=50),
        Figure("A later command, bubblewrap", median(later), "ms", most=15),
        Figure(f"Processes of {THREADS} idle threads, bubblewrap", idle, "", most=0),
    ]


async def _container(podman: Podman) -> list[Figure]:
    """Ours and the bare command take turns in one container, so that they meet the same load."""
    before = _descendants()
    provider = PROVIDER.replace("BubblewrapSandbox(", f"DockerSandbox(**{podman.options}, ")
    async with _app(1, provider=provider) as (workspaces, [thread]):
        first = await _milliseconds(_true(workspaces, thread))
        argv = [podman.options["command"], "exec", *podman.containers(), "bash", "-c", "true"]
        ours, bare = [], []
        for _ in range(CONTAINER_ROUNDS):
            ours.append(await _milliseconds(_true(workspaces, thread)))
            running = asyncio.to_thread(subprocess.run, argv, capture_output=True, check=True)
            bare.append(await _milliseconds(running))
    left = _descendants() - before + len(podman.containers())
    return [
        Figure("A new thread's first command, Podman", first, "ms"),
        Figure("A later command, Podman", median(ours), "ms", ("`podman exec`", median(bare)), 1.1),
        Figure("Processes and containers of a released thread, Podman", left, "", most=0),
    ]


@asynccontextmanager
async def _app(
    threads: int, *, keys: str = "", provider: str = PROVIDER
) -> AsyncIterator[tuple[ThreadWorkspaces, list[Thread]]]:
    """A seeded app whose rules allow `true`, and its new threads."""
    rules = "'allow': {'bash': ['true']}"
    config = sandboxed(f"{SEEDED}, {keys}", mode="interactive", rules=rules, provider=provider)
    with tempfile.TemporaryDirectory() as folder:
        loaded = load_app(write_app(Path(folder, "app"), CHAT | config), None)
        loaded.app.make_state_dirs()
        workspaces = ThreadWorkspaces(loaded)
        async with workspaces.running():
            yield workspaces, [loaded.threads.create_thread() for _ in range(threads)]


async def _true(workspaces: ThreadWorkspaces, thread: Thread) -> None:
    workspace = workspaces.of(thread.thread_id)
    assert workspaces.sandboxes is not None
    async with workspaces.sandboxes.in_use(thread):
        action = workspace.tools(["runBash"])["runBash"].prepare({"command": "true"})
        rules = await asyncio.to_thread(workspace.rules.current)
        assert [rules.check(gate.key, gate.pattern).decision for gate in action.gates] == ["allow"]
        assert (await action.run())["exitCode"] == 0


async def _milliseconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return (time.perf_counter() - started) * 1000


def _descendants() -> int:
    return len(psutil.Process().children(recursive=True))
