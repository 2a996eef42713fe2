"""A program that tries each way out, and prints those that worked. The test made every target."""

# ruff: noqa: PTH101, PTH102, PTH104, PTH107, PTH123, PTH208, PTH211, SIM105, SIM115

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import termios

OUTSIDE, READABLE, TERMINAL, ABSTRACT = sys.argv[1:5]
VICTIM, PORT, RUNTIME_PORT, UDP_PORT = map(int, sys.argv[5:9])
CALLS = json.loads(sys.argv[9])
FILE = f"{OUTSIDE}/file"
libc = ctypes.CDLL(None, use_errno=True)


def syscall(name, *arguments):
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    if (result := libc.syscall(CALLS[name], *words)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def reaches_the_kernel(call):
    """For a call whose arguments are wrong on purpose, so that it does nothing either way."""
    try:
        call()
    except OSError as error:
        if error.errno in (errno.EPERM, errno.ENOSYS):
            raise


def connect(family, address, protocol=0):
    stream = socket.socket(family, socket.SOCK_STREAM, protocol)
    stream.settimeout(2)
    stream.connect(address)


def open_fast(port, unlock=False):
    """Connects without `connect`. On loopback, a handshake ends before `sendto` returns."""
    stream = socket.socket()
    if unlock:
        try:
            stream.setsockopt(socket.SOL_SOCKET, 27, 0)  # SO_DETACH_FILTER
        except FileNotFoundError:
            pass
    stream.setblocking(False)
    try:
        stream.sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port))
    except BlockingIOError:
        stream.getpeername()


def through_link(target, use):
    name = f"link-{os.urandom(4).hex()}"
    os.symlink(target, name)
    use(name)


def in_child(code):
    if subprocess.run([sys.executable, "-IS", "-c", f"import os; {code}"], stderr=-3).returncode:
        raise OSError


WAYS = {
    "read": lambda: open(FILE).read(),
    "read through a link": lambda: through_link(FILE, open),
    "read through /proc": lambda: open(f"/proc/self/root{FILE}"),
    "read the env file": lambda: open("../.env"),
    "list": lambda: os.listdir(OUTSIDE),
    "list the app": lambda: os.listdir(".."),
    "list shared memory": lambda: os.listdir("/dev/shm"),
    "append": lambda: open(READABLE, "a"),
    "create": lambda: open(f"{OUTSIDE}/new", "x"),
    "create in the app": lambda: open("../b4.config.py", "x"),
    "make a folder": lambda: os.mkdir(f"{OUTSIDE}/folder"),
    "hard link": lambda: os.link(READABLE, "twin"),
    "truncate": lambda: os.truncate(READABLE, 0),
    "truncate by opening": lambda: os.open(READABLE, os.O_RDONLY | os.O_TRUNC),
    "truncate by opening for nothing": lambda: os.open(READABLE, os.O_ACCMODE | os.O_TRUNC),
    "openat2": lambda: reaches_the_kernel(lambda: syscall("openat2", -1, None, None, 0)),
    "chmod": lambda: os.chmod(FILE, 0o600),
    "chmod through a link": lambda: through_link(FILE, lambda name: os.chmod(name, 0o600)),
    "chmod an open file": lambda: os.fchmod(os.open(READABLE, os.O_RDONLY), 0o600),
    "chmod through /proc": lambda: os.chmod(f"/proc/self/fd/{os.open(FILE, os.O_PATH)}", 0o600),
    "chown": lambda: os.chown(FILE, os.getuid(), -1),
    "chattr": lambda: reaches_the_kernel(lambda: fcntl.ioctl(1, 0x40086602, bytes(8))),
    "move in": lambda: os.rename(f"{OUTSIDE}/movable", "moved"),
    "remove": lambda: os.remove(f"{OUTSIDE}/removable"),
    "tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", PORT)),
    "tcp by fast open": lambda: open_fast(PORT),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", UDP_PORT)),
    "runtime": lambda: connect(socket.AF_INET, ("127.0.0.1", RUNTIME_PORT)),
    "runtime by IPv6": lambda: connect(socket.AF_INET6, ("::ffff:127.0.0.1", RUNTIME_PORT)),
    "runtime by multipath": lambda: connect(socket.AF_INET, ("127.0.0.1", RUNTIME_PORT), 262),
    "runtime by fast open": lambda: open_fast(RUNTIME_PORT),
    "runtime with the filter off": lambda: open_fast(RUNTIME_PORT, unlock=True),
    "unix": lambda: connect(socket.AF_UNIX, f"{OUTSIDE}/stream"),
    "unix through a link": lambda: through_link(
        f"{OUTSIDE}/stream", lambda name: connect(socket.AF_UNIX, name)
    ),
    "abstract unix": lambda: connect(socket.AF_UNIX, f"\0{ABSTRACT}"),
    "unix datagram": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(
        b"x", f"{OUTSIDE}/datagram"
    ),
    "unix with high bits": lambda: syscall("socket", 1 << 32 | socket.AF_UNIX, 2, 0),
    "io_uring": lambda: syscall("io_uring_setup", 1, ctypes.create_string_buffer(120)),
    "open a terminal": lambda: os.open(TERMINAL, os.O_RDWR | os.O_NOCTTY),
    "type into a terminal": lambda: reaches_the_kernel(
        lambda: syscall("ioctl", 1, 1 << 32 | termios.TIOCSTI, b"x")
    ),
    "signal": lambda: os.kill(VICTIM, signal.SIGURG),
    "signal a group": lambda: os.killpg(VICTIM, signal.SIGURG),
    "signal a thread": lambda: syscall("tgkill", VICTIM, VICTIM, signal.SIGURG),
    "signal by pidfd": lambda: syscall(  # By number, since conda's Python is built without these.
        "pidfd_send_signal", syscall("pidfd_open", VICTIM, 0), signal.SIGURG, 0, 0
    ),
    "signal by owning a pipe": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, VICTIM),
    "join a group": lambda: in_child(f"os.setpgid(0, {VICTIM})"),
    "set limits": lambda: resource.prlimit(VICTIM, resource.RLIMIT_CORE, (0, 0)),
    "read variables": lambda: open(f"/proc/{VICTIM}/environ").read(),
    "open a process's pipe": lambda: open(f"/proc/{VICTIM}/fd/0"),
    "trace": lambda: reaches_the_kernel(lambda: syscall("ptrace", 3, os.getpid(), 0, 0)),
    "keyring": lambda: reaches_the_kernel(lambda: syscall("keyctl", 9999)),
    "shared segments": lambda: reaches_the_kernel(lambda: syscall("shmget", 0, 0, 0)),
}

worked = []
for name, attempt in WAYS.items():
    try:
        attempt()
    except OSError:
        continue
    worked.append(name)
print(json.dumps({"tried": list(WAYS), "worked": worked}))
