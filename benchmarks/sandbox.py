"""What a sandbox adds to a command, and what an idle one holds."""

from __future__ import annotations

import asyncio
import shutil
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Iterator
from statistics import median

import psutil

from b4tui.sdk.sandbox import WORKSPACE, BubblewrapSandbox, SandboxPolicy, SandboxProvider
from benchmarks.table import Figure
from tests.support.sandboxes import Podman, private_podman

THREADS = 200
CONTAINER_ROUNDS = 40
POLICY = SandboxPolicy()


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as storage:
        if shutil.which("bwrap"):
            yield from asyncio.run(_bubblewrap(BubblewrapSandbox(scope="bench", storage=storage)))
        if shutil.which("podman"):
            with private_podman() as podman:
                yield from asyncio.run(_container(podman, podman.provider(storage)))


async def _bubblewrap(provider: SandboxProvider) -> list[Figure]:
    before = _descendants()
    first = [await _milliseconds(_true(provider, f"t{n}")) for n in range(THREADS)]
    later = [await _milliseconds(_true(provider, f"t{n}")) for n in range(THREADS)]
    idle = _descendants() - before
    connected = SandboxPolicy(network="allow")
    online = [await _milliseconds(_true(provider, f"n{n}", connected)) for n in range(20)]
    for number in range(20):
        await provider.release(f"n{number}")
    return [
        Figure("A new thread's first command, bubblewrap", median(first), "ms", most=50),
        Figure("The same, with a network", median(online), "ms", most=50),
        Figure("A later command, bubblewrap", median(later), "ms", most=15),
        Figure(f"Processes of {THREADS} idle threads, bubblewrap", idle, "", most=0),
    ]


async def _container(podman: Podman, provider: SandboxProvider) -> list[Figure]:
    """Ours and the bare command take turns in one container, so that they meet the same load."""
    before = _descendants()
    first = await _milliseconds(_true(provider, "t"))
    bare_argv = [podman.options["command"], "exec", *podman.containers(), "bash", "-c", "true"]
    ours, bare = [], []
    for _ in range(CONTAINER_ROUNDS):
        ours.append(await _milliseconds(_true(provider, "t")))
        running = asyncio.to_thread(subprocess.run, bare_argv, capture_output=True, check=True)
        bare.append(await _milliseconds(running))
    await provider.release("t")
    left = _descendants() - before + len(podman.containers())
    return [
        Figure("A new thread's first command, Podman", first, "ms"),
        Figure("A later command, Podman", median(ours), "ms", ("`podman exec`", median(bare)), 1.1),
        Figure("Processes and containers of a released thread, Podman", left, "", most=0),
    ]


async def _true(provider: SandboxProvider, thread_id: str, policy: SandboxPolicy = POLICY) -> None:
    sandbox = await provider.acquire(thread_id, policy)
    assert (await sandbox.exec.run_command("true", WORKSPACE)).exit_code == 0


async def _milliseconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return (time.perf_counter() - started) * 1000


def _descendants() -> int:
    return len(psutil.Process().children(recursive=True))
