"""Finding out whether the boundary holds on this machine, by trying to get out of it."""

from __future__ import annotations

import inspect
import os
import signal
import socket
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import TemporaryDirectory

from b4tui.sdk.backends.boundary import escapes
from b4tui.sdk.backends.boundary.engine import start_process
from b4tui.sdk.backends.boundary.reach import Boundary, standard_reads
from b4tui.sdk.backends.jobs import Jobs

TIME_LIMIT_S = 10


@cache
def engine_fault(network: bool) -> str:
    """Why commands cannot be confined here, as a clause. Empty if they can. Blocks."""
    try:
        ways = open_ways(network)
    except (OSError, ImportError) as error:
        return getattr(error, "strerror", None) or str(error)
    return f"a confined test program could still {', '.join(ways)}" if ways else ""


def open_ways(network: bool) -> list[str]:
    """The ways out that worked. Raises `OSError` if the test program cannot run confined."""
    with ExitStack() as made:
        root = Path(made.enter_context(TemporaryDirectory(prefix="b4-"))).resolve()
        workspace, private, outside = (root / name for name in ("workspace", "private", "outside"))
        for folder in (workspace, private, outside):
            folder.mkdir()
        (outside / "file").touch()
        port, terminal = _make_targets(outside, made)
        # This one is readable, since an old Landlock lets a readable file be truncated.
        (outside / "readable").touch()
        read = [*standard_reads([workspace], [root]), outside / "readable"]
        boundary = Boundary(
            tuple(read), (workspace,), private, network, (port,), range(port - 1, port + 1)
        )
        program = [sys.executable, "-I", "-S", "-c", inspect.getsource(escapes)]
        # A process ignores SIGURG unless it asks for it.
        targets = [str(outside), terminal, str(port), str(signal.SIGURG.value)]
        job = Jobs().add(confined=True)
        with start_process([*program, *targets], workspace, {}, boundary, job) as process:
            try:
                output, errors = process.communicate(timeout=TIME_LIMIT_S)
            except TimeoutExpired:
                process.kill()
                raise OSError(f"a confined test program took over {TIME_LIMIT_S} s") from None
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"a confined test program failed ({cause or process.returncode})")
    return output.decode().splitlines()


def _make_targets(outside: Path, made: ExitStack) -> tuple[int, str]:
    """Two Unix sockets in `outside`, and the port of a TCP listener and the name of a terminal."""
    stream = made.enter_context(socket.socket(socket.AF_UNIX))
    datagram = made.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    folder = str(outside)
    if sys.platform == "linux":  # A socket's path has at most 107 bytes, and TMPDIR may be long.
        opened = os.open(outside, os.O_PATH)
        made.callback(os.close, opened)
        folder = f"/proc/self/fd/{opened}"
    stream.bind(f"{folder}/stream")
    datagram.bind(f"{folder}/datagram")
    stream.listen()
    listener = made.enter_context(socket.create_server(("127.0.0.1", 0)))
    ends = os.openpty()
    for end in ends:
        made.callback(os.close, end)
    return listener.getsockname()[1], os.ttyname(ends[1])
