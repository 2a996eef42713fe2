"""The two ways in which Linux can keep a command that has the network from a few TCP ports.

A filter on each socket costs nothing, but the newest kernels let only root set one. Landlock
takes Linux 6.7, and about 10 ms for each command, since it has to grant every other port.
"""

from __future__ import annotations

import ctypes
import socket
import struct
from functools import cache, lru_cache

from landlockpy import AccessFS, AccessNet, Ruleset

_SO_ATTACH_FILTER, _SO_LOCK_FILTER = 26, 44


@cache
def can_filter_sockets() -> bool:
    try:
        with socket.socket() as stream:
            drop_packets_from((0,), stream)
    except PermissionError:
        return False
    return True


def drop_packets_from(ports: tuple[int, ...], stream: socket.socket) -> None:
    """Lock a filter on a socket, so that no handshake with these ports can ever complete."""
    steps = (
        (0x28, 0, 0, 0),  # Load the TCP header's source port.
        # If it is one of these, jump to the last step.
        *((0x15, len(ports) - index, 0, port) for index, port in enumerate(ports)),
        (0x06, 0, 0, 0xFFFFFFFF),  # Keep all of the packet.
        (0x06, 0, 0, 0),  # Keep none of it.
    )
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    stream.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
    stream.setsockopt(socket.SOL_SOCKET, _SO_LOCK_FILTER, 1)


@lru_cache(maxsize=1)
def ruleset_without(closed: tuple[int, ...], ports: range) -> Ruleset:
    """A ruleset that grants every port but these. Cached, since it takes 0.1 s to make."""
    # Any ruleset that does not grant REFER stops files from moving between folders.
    ruleset = Ruleset(handled_fs=AccessFS.REFER, handled_net=AccessNet.CONNECT_TCP)
    ruleset.allow_path("/", AccessFS.REFER)
    for port in ports:
        if port not in closed:
            ruleset.allow_port(port, AccessNet.CONNECT_TCP)
    return ruleset
