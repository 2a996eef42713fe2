"""A process that imports a program's libraries once, and forks a child for each run of it.

It has one thread, and runs nothing of the program but its imports, so a child inherits no state
of an earlier one. It is each child's guardian in turn. Where a fork is not safe, or not wanted,
it becomes the program instead.

Usage: python -m b4tui.supervisor.process.fork_server MODULE [NEED...]

The module has `prepare(needs)`, which imports, and `main()`. Requests come on standard input:

    {"request": "prepare", "needs": [...]}  answered by {"event": "prepared", "forks", "stale"}
    {"request": "fork", "mark": ...}        with the child's lifeline and three standard streams
    {"request": "become"}
"""

from __future__ import annotations

import atexit
import gc
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from b4tui.core.storage.files import file_version
from b4tui.supervisor.process import guardian

_MAX_REQUEST_BYTES = 2**16
_LAST_THREAD_S = 0.2


class Libraries:
    """What this process has imported, and the versions of the files that it came from."""

    def __init__(self, program: str) -> None:
        # Installing or removing any package changes one of these folders.
        folders = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
        self._versions = {folder: file_version(folder) for folder in folders}
        self._modules: dict[str, ModuleType] = {}
        atexit.register(self._skip_teardown)  # The first to be registered is the last to run.
        self.program = import_module(program)

    def prepare(self, needs: Iterable[str]) -> None:
        self.program.prepare(needs)
        for name in sys.modules.keys() - self._modules.keys():
            module = self._modules[name] = sys.modules[name]
            if isinstance(module, ModuleType) and (file := vars(module).get("__file__")):
                self._versions.setdefault(file, file_version(file))
        gc.freeze()  # A collection would copy each page that a child shares with this process.

    def are_stale(self) -> bool:
        return any(file_version(path) != version for path, version in self._versions.items())

    def _skip_teardown(self) -> None:
        """Hide the libraries from Python's exit, which then takes apart only what came later."""
        for name in self._modules.keys() - sys.stdlib_module_names - {"__main__"}:
            sys.modules.pop(name, None)


def serve(channel: socket.socket, libraries: Libraries) -> None:
    """Return in a process that is to run the program. Exits once the supervisor has gone."""
    while True:
        line, descriptors, _, _ = socket.recv_fds(channel, _MAX_REQUEST_BYTES, 4)
        if not line:
            os._exit(0)
        request = json.loads(line)
        if request["request"] == "prepare":
            if not (stale := libraries.are_stale()):
                libraries.prepare(request["needs"])
            _send(channel, event="prepared", stale=stale, forks=_can_fork())
        elif request["request"] == "become":
            _send(channel, event="becoming")  # So the next request is not read with this one.
            return
        elif _fork(request["mark"], *descriptors):
            return


def _send(channel: socket.socket, **message: object) -> None:
    channel.sendall(json.dumps(message).encode() + b"\n")


def _can_fork() -> bool:
    """Whether a fork is safe. macOS's libraries do not survive one, nor do other threads' locks."""
    if sys.platform != "linux" or not os.access("/proc/self/task", os.R_OK):
        return False
    # The boundary's probe and the last child's guarding each leave a thread for a moment.
    deadline = time.monotonic() + _LAST_THREAD_S
    while len(os.listdir("/proc/self/task")) > 1:  # noqa: PTH208
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def _fork(mark: str, lifeline: int, *streams: int) -> bool:
    """Return true in the child at once, and false in this process once its tree has ended."""
    guardian.adopt_orphans()
    if (pid := os.fork()) == 0:
        os.setpgid(0, 0)
        for standard, stream in enumerate(streams):
            os.dup2(stream, standard)
        for descriptor in (lifeline, *streams):
            os.close(descriptor)
        return True
    with suppress(OSError):
        os.setpgid(pid, pid)  # Here too, in case the child is stopped before it has run.
    for stream in streams:
        os.close(stream)
    with socket.socket(fileno=lifeline) as held:
        handlers = guardian.stop_on_signals(held)
        code = guardian.guard(pid, held, mark)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        guardian.report(held, code)
    return False


def main() -> None:
    gc.disable()  # Imports leave next to no garbage.
    libraries = Libraries(sys.argv[1])
    libraries.prepare(sys.argv[2:])
    del sys.argv[1:]
    channel = socket.socket(fileno=0)
    serve(channel, libraries)
    channel.detach()
    gc.enable()
    libraries.program.main()


if __name__ == "__main__":
    main()
