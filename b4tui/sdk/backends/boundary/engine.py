"""Starting a program, inside a boundary or not, with this system's engine."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from b4tui.sdk.backends.boundary.reach import Boundary
from b4tui.sdk.backends.jobs import Job


def start_process(
    arguments: list[str],
    cwd: Path,
    variables: Mapping[str, str],
    boundary: Boundary | None,
    job: Job,
) -> Popen[bytes]:
    """Start `job`'s process, with no input. If it cannot be confined, it does not start."""

    def spawn(arguments: list[str]) -> Popen[bytes]:
        # Its own group can be killed whole. In our session, the supervisor can find its strays.
        process = Popen(
            arguments,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            cwd=cwd,
            env={**variables, job.mark: "1"},
            process_group=0,
        )
        job.process = process
        return process

    if boundary is None:
        return spawn(arguments)
    if sys.platform == "linux":
        from b4tui.sdk.backends.boundary import linux

        return linux.start(lambda: spawn(arguments), boundary, job)
    if sys.platform == "darwin":
        from b4tui.sdk.backends.boundary import macos

        return spawn(macos.wrap(arguments, boundary))
    raise OSError(f"there is no engine for {sys.platform}")
