"""Answering the system calls that neither Landlock nor a fixed filter can judge.

The filter holds such a call until a thread of the runtime answers it. A call with only numbers
for arguments is checked, and then goes on. One that names a path is carried out here, because
the caller could change that path between a check and the call.
"""

from __future__ import annotations

import ctypes
import errno
import os
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from seccompy import syscall_name
from seccompy.notify import AddFdFlag, Listener, Notification, RespFlag

from b4tui.sdk.backends.boundary.closed_port import drop_packets_from
from b4tui.sdk.backends.boundary.reach import Boundary
from b4tui.sdk.backends.jobs import Job

SOCKET_TYPE_MASK = 0xF

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_ID_MASK = 0xFFFFFFFF
_PATH_MAX, _SOCKADDR_MAX = 4096, 128

# Landlock has no say in a file's mode or owner. Each call's parameters, in their order:
_FILE_CALLS = {
    "chmod": ("path", "mode"),
    "fchmod": ("fd", "mode"),
    "fchmodat": ("fd", "path", "mode"),
    "fchmodat2": ("fd", "path", "mode", "flags"),
    "chown": ("path", "user", "group"),
    "lchown": ("path", "user", "group"),
    "fchown": ("fd", "user", "group"),
    "fchownat": ("fd", "path", "user", "group", "flags"),
}
_SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
BROKERED_CALLS = (*_FILE_CALLS, *_SIGNAL_CALLS, "setpgid", "socket", "connect")

_PROCEED = None
_Answer = int | None
"""What the call returns, or `_PROCEED` to have the kernel run it."""


class Broker(threading.Thread):
    """The thread that answers one command's held calls, until its last process has gone."""

    def __init__(self, listener: Listener, boundary: Boundary, job: Job) -> None:
        super().__init__(name="broker", daemon=True)
        self._listener = listener
        self._boundary = boundary
        self._job = job
        self._handlers: dict[str, Callable[[Notification], _Answer]] = {
            **dict.fromkeys(_FILE_CALLS, self._change_file),
            **dict.fromkeys(_SIGNAL_CALLS, self._signal),
            "setpgid": self._join_group,
            "socket": self._socket,
            "connect": self._connect,
        }

    def run(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        with self._listener:
            while not waiting.poll()[0][1] & select.POLLHUP:
                with suppress(OSError):  # The caller was killed meanwhile.
                    self._answer(self._listener.recv())

    def _answer(self, call: Notification) -> None:
        try:
            value = self._handlers[syscall_name(call.nr)](call)
        except OSError as error:
            self._listener.respond(call.id, error=error.errno or errno.EINVAL)
        else:
            flags = RespFlag.CONTINUE if value is _PROCEED else RespFlag.NONE
            self._listener.respond(call.id, val=value or 0, flags=flags)

    def _refusal(self, number: int) -> OSError:
        self._job.was_refused = True
        return OSError(number, os.strerror(number))

    def _signal(self, call: Notification) -> _Answer:
        target = _int(call.args[0])
        if target == -1 or (target and not self._job.may_signal(target)):
            raise self._refusal(errno.EPERM)
        return _PROCEED

    def _join_group(self, call: Notification) -> _Answer:
        """Allow only the run's own groups: in the runtime's, `kill 0` would reach it."""
        group = abs(_int(call.args[1]))  # A new group takes the number of its first process.
        if not self._job.may_signal(group if Path(f"/proc/{group}").exists() else -group):
            raise self._refusal(errno.EPERM)
        return _PROCEED

    def _socket(self, call: Notification) -> _Answer:
        family, flags, protocol = map(_int, call.args[:3])
        kind = flags & SOCKET_TYPE_MASK
        if family not in _INTERNET:
            # Name lookups list the machine's addresses through netlink.
            if self._boundary.network and (family, protocol) == (socket.AF_NETLINK, 0):
                return _PROCEED
            raise OSError(errno.EACCES, "refused")
        if not self._boundary.network:
            raise self._refusal(errno.EACCES)
        if kind == socket.SOCK_DGRAM:
            return _PROCEED
        if kind != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EPROTONOSUPPORT, "only TCP is kept from the closed port")
        if not self._boundary.closed_ports:
            return _PROCEED
        with socket.socket(family) as stream:
            drop_packets_from(self._boundary.closed_ports, stream)
            return self._hand_over(call, stream, flags)

    def _connect(self, call: Notification) -> _Answer:
        if not self._boundary.network:
            return self._connect_unix(call)
        # The socket's own filter is what holds. This only makes the attempt fail at once.
        try:
            family, port = struct.unpack("=H2s", _memory(call, call.args[1], 4))
        except (OSError, struct.error):
            return _PROCEED
        if family in _INTERNET and int.from_bytes(port) in self._boundary.closed_ports:
            raise self._refusal(errno.EACCES)
        return _PROCEED

    def _connect_unix(self, call: Notification) -> _Answer:
        """Replaces the caller's socket with a connected one."""
        number = _int(call.args[0])
        address = _memory(call, call.args[1], min(call.args[2], _SOCKADDR_MAX))
        if not (name := address[2:].partition(b"\0")[0]):
            raise OSError(errno.EACCES, "an abstract socket can be anyone's")
        state = Path(f"/proc/{call.pid}/fdinfo/{number}").read_text()
        flags = int(state.partition("flags:")[2].split()[0], 8)
        with (
            _opened(_path_of(call, _AT_FDCWD, name)) as file,
            socket.socket(socket.AF_UNIX) as stream,
        ):
            if not _lies_in(file, [self._boundary.private]):
                raise OSError(errno.EACCES, "refused")
            stream.settimeout(1)
            stream.connect(str(file))
            self._hand_over(call, stream, flags, replacing=number)
        return 0

    def _hand_over(
        self, call: Notification, stream: socket.socket, flags: int, replacing: int | None = None
    ) -> int:
        stream.setblocking(not flags & os.O_NONBLOCK)
        add = partial(
            self._listener.addfd, call.id, stream.fileno(), newfd_flags=flags & os.O_CLOEXEC
        )
        return add() if replacing is None else add(flags=AddFdFlag.SETFD, newfd=replacing)

    def _change_file(self, call: Notification) -> _Answer:
        name = syscall_name(call.nr)
        raw = dict(zip(_FILE_CALLS[name], call.args, strict=False))
        given = {parameter: _int(value) for parameter, value in raw.items()}
        flags = given.get("flags", _AT_SYMLINK_NOFOLLOW if name == "lchown" else 0)
        path = _memory(call, raw["path"], _PATH_MAX).partition(b"\0")[0] if "path" in raw else b""
        if "path" in raw and not path and not flags & _AT_EMPTY_PATH:
            raise FileNotFoundError(errno.ENOENT, "an empty path")
        no_follow = os.O_NOFOLLOW if path and flags & _AT_SYMLINK_NOFOLLOW else 0
        with _opened(_path_of(call, given.get("fd", _AT_FDCWD), path), no_follow) as file:
            if not _lies_in(file, self._boundary.writable):
                raise self._refusal(errno.EPERM)
            if "mode" in given:
                file.chmod(given["mode"] & 0o7777)
            else:
                os.chown(file, raw["user"] & _ID_MASK, raw["group"] & _ID_MASK)
        return 0


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value


def _memory(call: Notification, address: int, size: int) -> bytes:
    """Bytes of the caller's memory, fewer than `size` where it ends."""
    with Path(f"/proc/{call.pid}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, ctypes.c_int64(address).value)


def _path_of(call: Notification, folder: int, path: bytes) -> bytes:
    """What the caller's path is called from here. With no path, the open file `folder` itself."""
    process = b"/proc/%d/" % call.pid
    if path.startswith(b"/proc/self/"):  # The C library's way to change a file that it has open.
        return process + path.removeprefix(b"/proc/self/")
    start = process + (b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder)
    return os.path.join(start, path) if path else start  # noqa: PTH118


@contextmanager
def _opened(path: bytes, flags: int = 0) -> Iterator[Path]:
    """A name for the file that stays true to it, whatever becomes of `path`."""
    file = os.open(path, os.O_PATH | os.O_CLOEXEC | flags)
    try:
        yield Path(f"/proc/self/fd/{file}")
    finally:
        os.close(file)


def _lies_in(opened: Path, folders: Iterable[Path]) -> bool:
    return any(map(opened.readlink().is_relative_to, folders))
