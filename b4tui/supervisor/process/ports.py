"""The runtime's port: choosing it, reserving it, and checking that it answers. All block."""

from __future__ import annotations

import errno
import socket
import sys
from contextlib import closing, suppress

from b4tui.core.errors import B4Error

LOOPBACK = "127.0.0.1"
HEALTH_TIME_LIMIT_S = 2


def url_of(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def choose_port(required: int | None, preferred: int | None, option: str = "--port") -> int:
    """The port that the user asked for, else the one used before, else any that is free."""
    port = required or preferred or 0
    try:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((LOOPBACK, port))
            return int(probe.getsockname()[1])
    except OverflowError:
        raise B4Error(f"{port} is not a port. Give {option} a number from 1 to 65535.") from None
    except OSError as error:
        if preferred and not required:
            return choose_port(None, None)
        in_use = error.errno == errno.EADDRINUSE
        problem = "is in use" if in_use else f"cannot be used ({error.strerror})"
        raise B4Error(
            f"Port {port} {problem}. Give {option} another number, or leave it out."
        ) from error


def reserve_port(port: int) -> socket.socket:
    """A socket that keeps the system from giving the port to another program until it is closed.

    It does not listen, and only Linux lets the runtime bind beside it. Elsewhere it holds nothing.
    """
    holder = socket.socket()
    if sys.platform == "linux":
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with suppress(OSError):  # The runtime then says that the port is taken.
            holder.bind((LOOPBACK, port))
    return holder


def is_healthy(port: int) -> bool:
    from http.client import HTTPConnection, HTTPException  # It knows nothing of proxies.

    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=HEALTH_TIME_LIMIT_S)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
