"""A small process between the console and a child, which ends the child's whole tree.

It acts when the child exits, or when the console's end of the lifeline closes, which the kernel
sees to however the console dies. It needs no help from the child, so that may be stuck, or be
any program at all. Its last act is to write the child's exit code to the lifeline.

Usage: python -m b4tui.supervisor.process.guardian LIFELINE_FD MARK COMMAND...
"""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any

# Between SIGTERM and SIGKILL. Longer than the second that `b4 dev` gives its own child.
GRACE_S = 1.5
CANNOT_RUN = 127

_PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: socket.socket, mark: str, command: list[str]) -> None:
    stop_on_signals(lifeline)
    adopt_orphans()
    try:
        child = subprocess.Popen(command, process_group=0, env={**os.environ, mark: "1"})
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        code = CANNOT_RUN
    else:
        code = guard(child.pid, lifeline, mark)
    report(lifeline, code)
    os._exit(0)


def stop_on_signals(lifeline: socket.socket) -> dict[signal.Signals, Any]:
    """Have a signal to end this process stop its child. Returns the handlers that it replaced."""
    return {
        number: signal.signal(number, lambda *_: lifeline.shutdown(socket.SHUT_RD))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    }


@cache
def adopt_orphans() -> bool:
    """On Linux, become the parent of every descendant whose own parent dies."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def guard(pid: int, lifeline: socket.socket, mark: str) -> int:
    """The exit code of a child that leads its own group, once all that it started has ended."""
    exited = threading.Event()
    threading.Thread(target=_stop, args=(pid, lifeline, exited), daemon=True).start()
    if not adopt_orphans():
        # Imported now, so that no reload waits for it.
        from b4tui.supervisor.process.strays import end_strays
    code = _reap_until(pid)
    exited.set()
    if not adopt_orphans() or _has_children():
        from b4tui.supervisor.process.strays import end_strays

        end_strays(os.getpid(), mark)
        _has_children()
    with suppress(OSError):
        lifeline.shutdown(socket.SHUT_RD)  # It ends the thread.
    return code


def report(lifeline: socket.socket, code: int) -> None:
    with suppress(OSError):
        lifeline.sendall(b"%d\n" % code)


def _stop(group: int, lifeline: socket.socket, exited: threading.Event) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    for number in (signal.SIGTERM, signal.SIGKILL):
        if exited.is_set():
            return
        with suppress(OSError):
            os.killpg(group, number)
        exited.wait(GRACE_S)


def _reap_until(pid: int) -> int:
    while True:
        reaped, status = os.wait()
        if reaped == pid:
            return os.waitstatus_to_exitcode(status)


def _has_children() -> bool:
    """Reap the dead, and tell whether any child is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], sys.argv[3:])
