"""What the boundary adds to a command, and to an app's boot."""

from __future__ import annotations

import asyncio
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.config import parse_config
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.runtime.tools.shell_commands import CommandRunner
from b4tui.sdk.backends.boundary.probe import open_ways
from benchmarks.table import Figure

ROUNDS = 200


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        app = App(Path(folder).resolve())
        app.workspace.mkdir()

        def load() -> CommandRunner:
            protected = ProtectedPaths(app, app.root / ".env")
            return CommandRunner(parse_config({}), protected, "interactive")

        assert load().confinement.state == "on", load().confinement.reason
        confined, unconfined = asyncio.run(_commands(load()))
        yield Figure("`true`, confined", confined, "ms", ("unconfined", unconfined))
        yield Figure("Added to a command by the boundary", confined - unconfined, "ms", most=10)
        for work, step in (
            ("Working out an app's grants, in each reload", load),
            ("The probe, which runs once at launch", lambda: open_ways(False)),
        ):
            yield Figure(work, statistics.median(_milliseconds(step) for _ in range(20)), "ms")


async def _commands(runner: CommandRunner) -> tuple[float, float]:
    """Medians. The two kinds take turns, so that they meet the same load."""
    times: dict[bool, list[float]] = {False: [], True: []}
    async with runner.jobs():
        for unconfined in [False, True] * ROUNDS:
            started = time.perf_counter()
            await runner.run("true", unconfined=unconfined)
            times[unconfined].append((time.perf_counter() - started) * 1000)
    return statistics.median(times[False]), statistics.median(times[True])


def _milliseconds(step) -> float:
    started = time.perf_counter()
    step()
    return (time.perf_counter() - started) * 1000
