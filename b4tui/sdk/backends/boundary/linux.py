"""The Linux engine: Landlock for files, and a seccomp filter for what Landlock leaves open.

Both bind the thread that applies them and whatever it starts. So each command is started by a
short-lived thread of its own, and no Python runs between fork and exec.
"""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import stat
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from subprocess import Popen
from typing import TypeVar

import landlockpy
import seccompy
from landlockpy import AccessFS, AccessNet, Ruleset
from landlockpy.flags import LATEST_ABI, fs_for_abi, net_for_abi, scope_for_abi
from seccompy import ArgCmp, CmpOp, Filter, FilterFlag
from seccompy.notify import Listener

from b4tui.sdk.backends.boundary.broker import BROKERED_CALLS, SOCKET_TYPE_MASK, Broker
from b4tui.sdk.backends.boundary.closed_port import can_filter_sockets, ruleset_without
from b4tui.sdk.backends.boundary.reach import Boundary
from b4tui.sdk.backends.jobs import Job

_READ = AccessFS.EXECUTE | AccessFS.READ_FILE | AccessFS.READ_DIR
_EDIT = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_NEVER = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV
_WRITE = fs_for_abi(LATEST_ABI) & ~_NEVER & ~AccessFS.RESOLVE_UNIX
_OF_A_FILE = _EDIT | AccessFS.EXECUTE
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_SHARED_MEMORY = Path("/dev/shm")

_REFUSED_CALLS = {
    errno.EPERM: (
        *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "perf_event_open"),
        *("add_key", "keyctl", "request_key", "bpf", "open_tree", "open_tree_attr"),
        *("shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl", "mq_open"),
        *("semget", "semop", "semtimedop", "semctl", "mq_unlink", "file_setattr"),
    ),
    # A filter cannot judge these. Told that they do not exist, programs use the older calls.
    errno.ENOSYS: (
        *("io_uring_setup", "io_uring_enter", "io_uring_register"),
        *("openat2", "pidfd_send_signal"),
    ),
    # An attribute can be an access list. Programs go on as on a disk that has none.
    errno.EOPNOTSUPP: (
        *("setxattr", "lsetxattr", "fsetxattr", "setxattrat"),
        *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
    ),
}
# The second argument of each. They type into a terminal, aim a signal, or set a file's flags.
_REFUSED_REQUESTS = {
    "ioctl": {
        "TIOCSTI": 0x5412,
        "TIOCLINUX": 0x541C,
        "FIOSETOWN": 0x8901,
        "SIOCSPGRP": 0x8902,
        "FS_IOC_SETFLAGS": 0x40086602,
        "FS_IOC_FSSETXATTR": 0x401C5820,
    },
    "fcntl": {"F_SETOWN": 8, "F_SETOWN_EX": 15},
}
# The kernel reads only the low half of an `int`, so the high half must not affect a match.
_INT = 0xFFFFFFFF
# Kills a call with the x32 bit, whose number no rule would match: load, compare, return.
_NO_X32 = struct.pack(
    "=" + "HBBI" * 3,
    *(0x20, 0, 0, 0),
    *(0x35, 0, 1, 0x40000000),
    *(0x06, 0, 0, seccompy.Action.KILL_PROCESS),
)
_CAPABILITY_VERSION_3 = 0x20080522
# CHOWN, DAC_OVERRIDE and FOWNER, so that root can work in a workspace that another user owns.
_KEPT_CAPABILITIES = 0b1011
_LANDLOCK_RESTRICT_SELF = 446
_PR_GET_DUMPABLE, _PR_SET_DUMPABLE = 3, 4

_T = TypeVar("_T")
_libc = ctypes.CDLL(None, use_errno=True)
_starting = threading.Lock()


def landlock_abi() -> int:
    return landlockpy.abi_version()


def start(spawn: Callable[[], Popen[bytes]], boundary: Boundary, job: Job) -> Popen[bytes]:
    abi = landlock_abi()
    if not abi:
        raise OSError(
            "this kernel has no Landlock, which takes Linux 5.13 or later with `landlock` in its "
            "`lsm=` list, and in a container a runtime that lets it through"
        )

    ports = _port_ruleset(boundary, abi)
    program = _program(abi, boundary.network, ports is not None)

    def confine_and_spawn() -> tuple[Popen[bytes], Listener]:
        with _ruleset(boundary, abi) as ruleset:
            ruleset.restrict()
        # `restrict` would use the ruleset up.
        if ports is not None and _libc.syscall(_LANDLOCK_RESTRICT_SELF, ports.fileno(), 0):
            raise OSError(ctypes.get_errno(), "Landlock did not close the runtime's port")
        _drop_capabilities()
        listener = _CompiledFilter(program).load()
        assert listener is not None
        return spawn(), listener

    process, listener = _in_short_lived_thread(confine_and_spawn)
    Broker(listener, boundary if ports is None else replace(boundary, closed_ports=()), job).start()
    return process


def _port_ruleset(boundary: Boundary, abi: int) -> Ruleset | None:
    """The ruleset that closes the runtime's port. None if it is not needed."""
    if not boundary.network or not boundary.closed_ports or can_filter_sockets():
        return None
    if not net_for_abi(abi):
        raise OSError("with shell.network, this kernel cannot close the runtime's port to them")
    return ruleset_without(boundary.closed_ports, boundary.needed_ports)


def _in_short_lived_thread(work: Callable[[], _T]) -> _T:
    """Do `work` in a thread of its own, with this process closed to /proc until that has gone.

    The thread is inside the command's boundary, yet has the runtime's memory and variables.
    """
    with _starting:
        was_open = _libc.prctl(_PR_GET_DUMPABLE) == 1
        _libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
        with ThreadPoolExecutor(1, "confine") as thread:
            identity, outcome = thread.submit(threading.get_native_id), thread.submit(work)
        while Path(f"/proc/self/task/{identity.result()}").exists():
            time.sleep(0)
        _libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(was_open))
    return outcome.result()


def _ruleset(boundary: Boundary, abi: int) -> Ruleset:
    # Signals are left to the broker, since Landlock would keep one command from another's job.
    scoped = scope_for_abi(abi) & landlockpy.Scope.ABSTRACT_UNIX_SOCKET
    ruleset = Ruleset(handled_fs=fs_for_abi(abi), handled_net=AccessNet.NONE, scoped=scoped)
    for path, access in _file_rules(boundary):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            is_folder = stat.S_ISDIR(path.stat().st_mode)
            ruleset.allow_path(path, access if is_folder else access & _OF_A_FILE)
    return ruleset


def _file_rules(boundary: Boundary) -> Iterator[tuple[Path, AccessFS]]:
    yield from ((path, _READ) for path in boundary.read)
    yield from ((path, _WRITE) for path in boundary.write)
    yield boundary.private, _WRITE | AccessFS.RESOLVE_UNIX
    yield from ((Path(name), _EDIT) for name in _DEVICES)
    # POSIX semaphores, which multiprocessing needs, are files here. It cannot be listed.
    if not any(p.is_relative_to(_SHARED_MEMORY) for p in (*boundary.write, *boundary.hidden)):
        yield _SHARED_MEMORY, _EDIT | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE


def _drop_capabilities() -> None:
    """Drop this thread's capabilities. Landlock sets no_new_privs, so exec restores none."""
    header, held = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if _libc.capget(header, held) == 0:
        kept = held[0] & _KEPT_CAPABILITIES
        if _libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)) == 0:
            return
    raise OSError(ctypes.get_errno(), "capabilities could not be dropped")


class _CompiledFilter(Filter):
    """A filter made from a cached program, since compiling takes longer than a start."""

    def __init__(self, program: bytes) -> None:
        # Where the kernel can, it keeps a signal from interrupting a call that the broker has.
        patient = FilterFlag.NEW_LISTENER | FilterFlag.WAIT_KILLABLE_RECV
        super().__init__(
            flags=patient if seccompy.flag_supported(patient) else FilterFlag.NEW_LISTENER
        )
        self._compiled = program

    @property
    def program(self) -> bytes:
        return self._compiled


@cache
def _program(abi: int, network: bool, landlock_has_ports: bool) -> bytes:
    """The seccomp program. A call's rules are tried in order; with no match, it is allowed."""
    rules = Filter()
    for error, names in _REFUSED_CALLS.items():
        for name in filter(_exists, names):
            rules.errno(name, error)
    for name, requests in _REFUSED_REQUESTS.items():
        for request in requests.values():
            rules.errno(name, errno.EPERM, args=[_equal(1, request)])
    # A low limit kills a process, so another's limits can only be read.
    rules.errno("prlimit64", errno.EPERM, args=[(0, CmpOp.NE, 0), (2, CmpOp.NE, 0)])
    # This makes a new group. The command's own is made before the broker starts.
    rules.allow("setpgid", args=[_equal(1, 0)])
    _limit_unix_sockets(rules, abi, network)
    if landlock_has_ports:  # Not every Landlock sees a connection that a first message opens.
        for name, index in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            fast_open = _equal(index, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN)
            rules.errno(name, errno.EOPNOTSUPP, args=[fast_open])
    if not fs_for_abi(abi) & AccessFS.TRUNCATE:
        _limit_truncation(rules)
    for name in filter(_exists, BROKERED_CALLS):
        rules.notify(name)
    return _NO_X32 + rules.program


@cache
def sandbox_program() -> bytes:
    """The seccomp program of a bubblewrap sandbox, for what its namespaces leave open.

    The user's keyrings are shared with the host, and a traced init would shed its limits.
    """
    rules = Filter()
    for name in ("add_key", "keyctl", "request_key", "ptrace", "process_vm_writev", "pidfd_getfd"):
        rules.errno(name, errno.EPERM)
    return _NO_X32 + rules.program


def _limit_unix_sockets(rules: Filter, abi: int, network: bool) -> None:
    """Allow only stream sockets, since a datagram names its target anew in each message."""
    landlock_judges = bool(fs_for_abi(abi) & AccessFS.RESOLVE_UNIX)
    unix = _equal(0, socket.AF_UNIX)
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        rules.allow("socketpair", args=[unix, _equal(1, kind, SOCKET_TYPE_MASK)])
    rules.errno("socketpair", errno.EACCES)
    if landlock_judges or not network:
        rules.allow("socket", args=[unix, _equal(1, socket.SOCK_STREAM, SOCKET_TYPE_MASK)])
    if landlock_judges and not network:
        rules.allow("connect")


def _limit_truncation(rules: Filter) -> None:
    """Refuse the ways to truncate a file that Landlock does not see before ABI 3."""
    rules.errno("truncate", errno.EACCES)
    for name, index in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE) if _exists(name) else ():
            flags = _equal(index, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
            rules.errno(name, errno.EACCES, args=[flags])


def _equal(index: int, value: int, mask: int = _INT) -> ArgCmp:
    return ArgCmp(index, CmpOp.MASKED_EQ, value, mask)


def _exists(name: str) -> bool:
    """Whether this machine has a system call. ARM lacks the oldest, such as `open`."""
    try:
        seccompy.syscall_nr(name)
    except ValueError:
        return False
    return True
