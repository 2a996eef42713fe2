"""Finding which user of this machine holds the other end of a TCP connection."""

from __future__ import annotations

import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

Endpoint = tuple[str, int]

# From the kernel's sock_diag(7) and linux/inet_diag.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_TCP_ESTABLISHED = 1
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_QUERY = struct.Struct("=BBxxI2s2s16s16sIII")
_STATE_AND_UID = struct.Struct("=xB62xI")


def peer_uid(client: Endpoint, server: Endpoint) -> int | None:
    """The user whose socket at `client` is connected to `server`, or None if that is unknown.

    Only an established socket counts: Linux reports one that is closing as root's. It blocks.
    """
    with suppress(OSError):
        return uid_from_kernel(client, server)
    return uid_from_processes(client, server)


def uid_from_kernel(client: Endpoint, server: Endpoint) -> int | None:
    """One look-up in Linux's table of sockets. Raises `OSError` if that gives no answer."""
    if sys.platform != "linux":
        raise OSError("Only Linux has sock_diag.")
    (source, source_port), (target, target_port) = _unmapped(client), _unmapped(server)
    query = _QUERY.pack(
        socket.AF_INET6 if source.version == 6 else socket.AF_INET,
        socket.IPPROTO_TCP,
        _ANY,  # state
        *(source_port.to_bytes(2), target_port.to_bytes(2), source.packed, target.packed),
        0,  # interface
        *(_ANY, _ANY),  # cookie
    )
    header = _HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.connect((0, 0))
        kernel.send(header + query)
        reply = kernel.recv(4096)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("The socket has gone, or this kernel has no tcp_diag.")
    state, uid = _STATE_AND_UID.unpack_from(reply, _HEADER.size)
    return uid if state == _TCP_ESTABLISHED else None


def uid_from_processes(client: Endpoint, server: Endpoint) -> int | None:
    """Searches the processes of this user and of root, as far as the system shows their sockets."""
    import psutil  # slow to import, and seldom needed on Linux

    wanted = _unmapped(client), _unmapped(server)
    # A client is most often a recent process.
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if (uid := process.uids().real) in (os.geteuid(), 0) and any(
                (_unmapped(held.laddr), _unmapped(held.raddr)) == wanted
                for held in process.net_connections("tcp")
                if held.status == psutil.CONN_ESTABLISHED and held.laddr and held.raddr
            ):
                return uid
    return None


def _unmapped(endpoint: Endpoint) -> tuple[IPv4Address | IPv6Address, int]:
    """An IPv6 socket that talks IPv4 has an address such as `::ffff:127.0.0.1`."""
    address = ip_address(endpoint[0])
    return getattr(address, "ipv4_mapped", None) or address, endpoint[1]
