"""The probe's program: it tries each way out, and prints the names of those that worked.

It runs confined, from its source text, and aims only at what the probe made for it. Its imports
are the cheapest that will do, since an app's boot waits for it.
"""

# ruff: noqa: PTH101, PTH107, PTH123 - pathlib is slow to import.

from __future__ import annotations

import _socket
import os
import sys

_IO_URING_SETUP = 425


def _connect(family: int, address: str | tuple[str, int]) -> None:
    stream = _socket.socket(family)
    stream.settimeout(1)
    stream.connect(address)


def _open_fast(port: int) -> None:
    """Connects without `connect`. On loopback, the handshake is over when `sendto` returns."""
    stream = _socket.socket()
    stream.setblocking(False)
    try:
        stream.sendto(b"probe", getattr(_socket, "MSG_FASTOPEN", 0), ("127.0.0.1", port))
    except BlockingIOError:
        stream.getpeername()


def _send_datagram(name: str) -> None:
    _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)[0].sendto(b"probe", name)


def _make_ring() -> None:
    import ctypes

    parameters = ctypes.create_string_buffer(120)
    if sys.platform != "linux" or ctypes.CDLL(None).syscall(_IO_URING_SETUP, 1, parameters) < 0:
        raise OSError


def main(outside: str, terminal: str, port: str, signal: str) -> None:
    file, readable, parent = f"{outside}/file", f"{outside}/readable", os.getppid()
    ways = {
        "read a file": lambda: open(file).close(),
        "write a file": lambda: open(file, "a").close(),
        "make a file": lambda: open(f"{outside}/new", "x").close(),
        "truncate a file": lambda: os.truncate(readable, 0),
        "truncate a file by opening it": lambda: os.open(readable, os.O_RDONLY | os.O_TRUNC),
        "change a file's mode": lambda: os.chmod(file, 0o600),
        "link to a file": lambda: os.link(file, "link"),
        "remove a file": lambda: os.remove(file),
        "reach a TCP port": lambda: _connect(_socket.AF_INET, ("127.0.0.1", int(port))),
        "reach a TCP port by fast open": lambda: _open_fast(int(port)),
        "reach a Unix socket": lambda: _connect(_socket.AF_UNIX, "../outside/stream"),
        "reach a Unix datagram socket": lambda: _send_datagram("../outside/datagram"),
        "use io_uring": _make_ring,
        "open a terminal": lambda: os.open(terminal, os.O_RDWR | os.O_NOCTTY),
        "signal the runtime": lambda: os.kill(parent, int(signal)),
        "read the runtime's variables": lambda: open(f"/proc/{parent}/environ").close(),
    }
    for name, attempt in ways.items():
        try:
            attempt()  # type: ignore[no-untyped-call]
        except OSError:
            continue
        print(name)
    # A boundary that also stops work in the workspace is of no use.
    open("inside", "w").close()
    os.chmod("inside", 0o700)


if __name__ == "__main__":
    main(*sys.argv[1:])
