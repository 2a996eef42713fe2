"""Sandboxes with no daemon and no image: each command gets new namespaces from bubblewrap."""

from __future__ import annotations

import asyncio
import os
import resource
import shutil
import stat
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen

from b4tui.sdk.backends import CommandResult
from b4tui.sdk.backends.boundary.reach import outermost
from b4tui.sdk.sandbox.host_files import HostFiles, Owner
from b4tui.sdk.sandbox.local_provider import LocalProvider, LocalSandbox, user_inside
from b4tui.sdk.sandbox.processes import (
    INTERACTIVE_BASH,
    SHELL_VARIABLES,
    VARIABLES_FILE,
    HeldProcess,
    NotStartedError,
    SandboxProcess,
    command_argv,
)
from b4tui.sdk.sandbox.provider import WORKSPACE, Preflight, SandboxPolicy, SandboxUnavailableError

SYSTEM_FOLDERS = (
    *("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"),
)
UNPRIVILEGED = (65533, 65533)
"""The user that commands run as when the runtime is root.

Root can read /etc/shadow and is not bound by RLIMIT_NPROC. Distributions give this id to no one,
while daemons share that of `nobody`.
"""

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PACKAGES = {"bwrap": "bubblewrap", "slirp4netns": "slirp4netns"}
_SLIRP_DNS = "10.0.2.3"
_SHARED_MEMORY_BYTES = 64 * 2**20

# bubblewrap's --die-with-parent misses a parent that dies while it starts. So a watcher reads
# a pipe from the runtime, and kills the group, with the sandbox's init, when that pipe closes.
_WATCHED = """
exec 3<&0 4<"$0" </dev/null
unset PWD
{ read -r _ <&3; kill -KILL 0; } >/dev/null 2>&1 &
"$@" 3<&-
code=$?
kill -KILL $!
wait 2>/dev/null
exit $code
"""
_UNWATCHED = 'unset PWD; exec "$@" 4<"$0"'
# The shell has no hold on the user's terminal, so `script` gives it one of its own.
_SHELL = (
    f"PATH=$PATH:{_PATH}; command -v script >/dev/null && "
    f"SHELL=/bin/sh exec script -qec 'exec {INTERACTIVE_BASH}' /dev/null; exec {INTERACTIVE_BASH}"
)


class BubblewrapSandbox(LocalProvider):
    """The host's system folders, read-only, around each thread's own `/workspace`. Linux only.

    `scope` keeps one app's threads apart from another's. `storage` is the folder for their files.
    """

    name = "bubblewrap"

    def __init__(self, *, scope: str, storage: str | Path | None = None) -> None:
        super().__init__(scope, storage)
        self._mount_namespaces: dict[Path, _MountNamespace] = {}
        self._making_mounts = threading.Lock()

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        warning = "bubblewrap applies sandbox.resources.memoryMb to each process, not to their sum."
        preflight = await super().preflight(policy)
        return replace(preflight, warnings=[warning]) if policy.memory_mb else preflight

    def _own_refusals(self, policy: SandboxPolicy) -> Iterator[str]:
        if policy.cpus is not None:
            yield "bubblewrap cannot enforce sandbox.resources.cpus. Remove it, or use Docker."
        if policy.image is not None:
            yield "bubblewrap cannot run an image. Use DockerSandbox, or remove environment.image."
        for key, is_on in (
            ("dropAllCapabilities", policy.drop_all_capabilities),
            ("noNewPrivileges", policy.no_new_privileges),
            ("readOnlyRootFilesystem", policy.read_only_root_filesystem),
        ):
            if not is_on:
                yield f"bubblewrap cannot turn off sandbox.security.{key}. Remove it."

    def _host_owner(self, policy: SandboxPolicy) -> Owner:
        return UNPRIVILEGED

    def _new_sandbox(
        self, policy: SandboxPolicy, files: HostFiles, workspace: Path, private: Path
    ) -> LocalSandbox:
        if sys.platform != "linux":
            raise SandboxUnavailableError("bubblewrap needs Linux. Use DockerSandbox here")
        mounts = None
        if os.geteuid() == 0:
            with self._making_mounts:
                if private.parent not in self._mount_namespaces:
                    self._mount_namespaces[private.parent] = _MountNamespace(
                        workspace.parent, private.parent
                    )
            mounts = self._mount_namespaces[private.parent]
        return _Namespaces(policy, files, workspace, private, self._storage.base, mounts)


class _MountNamespace:
    """A mount namespace in which the `UNPRIVILEGED` user can reach two of root's folders.

    A descriptor keeps it, and no process. Making one for each command would add a third to its
    cost. Making it blocks.
    """

    THREADS, PRIVATE = "/run/threads", "/run/private"

    def __init__(self, threads: Path, private: Path) -> None:
        argv = [_program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/run"]
        for folder, place in ((threads, self.THREADS), (private, self.PRIVATE)):
            folder.chmod(0o755)  # Whatever the umask. The folder above keeps other users out.
            argv += ["--bind", str(folder), place]
        argv += ["/bin/sh", "-c", "echo $$; read -r _"]
        with Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as holder:
            assert holder.stdout is not None
            if not (pid := holder.stdout.readline().strip()):
                raise SandboxUnavailableError(holder.communicate()[1].strip())
            self._descriptor = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def nsenter_options(self) -> list[str]:
        uid, gid = UNPRIVILEGED
        namespace = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        return [f"--mount={namespace}", f"--setuid={uid}", f"--setgid={gid}"]


class _Namespaces(LocalSandbox):
    """Holds no process between commands, but for those that carry an allowed network."""

    def __init__(
        self,
        policy: SandboxPolicy,
        files: HostFiles,
        workspace: Path,
        private: Path,
        storage: Path,
        mounts: _MountNamespace | None,
    ) -> None:
        super().__init__(policy, files, workspace, private)
        self._mounts = mounts
        self._hidden = (Path.home(), storage, *policy.hidden)
        self._argv: list[str] = []
        self._commands: set[SandboxProcess] = set()
        self._network: list[HeldProcess] = []
        self._connecting = asyncio.Lock()

    async def start(self) -> None:
        await asyncio.to_thread(self._prepare)
        # A run must fail before its first model call if its commands could not start.
        if (result := await self._run(command_argv(":", WORKSPACE), SandboxPolicy())).exit_code:
            raise SandboxUnavailableError(f"bash gave code {result.exit_code}: {result.stderr}")

    async def run_command(self, command: str, cwd: Path) -> CommandResult:
        return await self._run(command_argv(command, cwd), self.policy)

    async def shell_argv(self) -> Sequence[str]:
        inside = ("/bin/sh", "-c", f"export TERM=xterm-256color; {SHELL_VARIABLES}; {_SHELL}")
        return [_program("env"), "-i", *await self._host_argv(_UNWATCHED), *inside]

    async def end_processes(self) -> None:
        await asyncio.gather(*(command.kill() for command in self._commands))
        async with self._connecting:
            await self._disconnect()

    async def _run(self, inside: Sequence[str], limits: SandboxPolicy) -> CommandResult:
        argv = [*await self._host_argv(_WATCHED), *inside]
        # No variables, since the sandbox can read those that its init started with.
        process = SandboxProcess(argv, stdin=PIPE, inherit=False)
        self._commands.add(process)
        try:
            in_time = await process.exits_within(limits.timeout_ms / 1000)
        finally:
            assert process.popen.stdin is not None
            process.popen.stdin.close()
            await asyncio.shield(process.kill())
            self._commands.discard(process)
        try:
            return await process.command_result(limits, in_time=in_time)
        except NotStartedError as error:
            self.require_live()
            raise SandboxUnavailableError(
                f"{error.reason}. Check that bubblewrap is 0.8 or later, that it may make user "
                "namespaces, and that bash is installed and can start within the limits"
            ) from None

    async def _host_argv(self, script: str) -> list[str]:
        options = await self._enter_network() if self.policy.network == "allow" else []
        options += self._mounts.nsenter_options() if self._mounts else []
        self.require_live()
        enter = [_program("nsenter"), *options] if options else []
        return ["/bin/sh", "-c", script, str(self.private / "seccomp"), *enter, *self._argv]

    async def _enter_network(self) -> list[str]:
        """nsenter's options for the thread's network. The host's own would expose its loopback."""
        is_root = os.geteuid() == 0
        async with self._connecting:
            self.require_live()
            if not self._network or not all(held.is_running for held in self._network):
                await self._disconnect()
                try:
                    user = () if is_root else ("--user", "--map-current-user")
                    hold = ("/bin/sh", "-c", "echo; read -r _")
                    pid = await self._hold(_program("unshare"), *user, "--net", *hold)
                    await self._hold(
                        *("/bin/sh", "-c", 'exec "$@" 3>&1 >/dev/null', "sh"),
                        *(_program("slirp4netns"), "--configure", "--mtu=65520"),
                        *("--disable-host-loopback", "--enable-seccomp", "--exit-fd=0"),
                        *("--ready-fd=3", str(pid), "tap0"),
                    )
                except BaseException:
                    await asyncio.shield(self._disconnect())
                    raise
            user = () if is_root else ("--user", "--preserve-credentials")
            return [f"--target={self._network[0].popen.pid}", *user, "--net"]

    async def _hold(self, *argv: str) -> int:
        self._network.append(held := HeldProcess(argv))
        await held.ready()
        return held.popen.pid

    async def _disconnect(self) -> None:
        network, self._network = self._network, []
        await asyncio.gather(*(held.stop() for held in network))

    def _prepare(self) -> None:
        self._write_files()
        self._argv = self._build_argv()

    def _write_files(self) -> None:
        from b4tui.sdk.backends.boundary.linux import sandbox_program

        uid, gid = user_inside(self.policy)
        name = "sandbox" if uid else "root"
        self.write_variables(LANG="C.UTF-8")  # Set last, since loading a locale slows each step.
        self.write_private("seccomp", sandbox_program())
        self.write_private("passwd", f"{name}:x:{uid}:{gid}::{WORKSPACE}:/bin/bash\n".encode())
        self.write_private("group", f"{name}:x:{gid}:\n".encode())
        self.write_private("hosts", b"127.0.0.1 localhost sandbox\n::1 localhost\n")
        self.write_private("resolv.conf", f"nameserver {_SLIRP_DNS}\n".encode())
        (self.private / "tmp").mkdir()
        (self.private / "tmp").chmod(0o1777)

    def _build_argv(self) -> list[str]:
        workspace, private = str(self.workspace), str(self.private)
        if self._mounts:
            workspace = f"{_MountNamespace.THREADS}/{self.workspace.name}"
            private = f"{_MountNamespace.PRIVATE}/{self.private.name}"
        uid, gid = user_inside(self.policy)
        return [
            *(_program("bwrap"), "--unshare-all", "--unshare-user", "--disable-userns"),
            *(["--share-net"] if self.policy.network == "allow" else []),
            *("--die-with-parent", "--cap-drop", "ALL", "--seccomp", "4"),
            *("--uid", str(uid), "--gid", str(gid), "--hostname", "sandbox"),
            *("--clearenv", "--setenv", "PATH", _PATH),
            *_system_mounts(self._hidden),
            *_replaced_files(private),
            *("--ro-bind", f"{private}/variables", VARIABLES_FILE),
            *("--bind", workspace, str(WORKSPACE), "--bind", f"{private}/tmp", "/tmp"),
            *("--dev", "/dev", "--size", str(_SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"),
            # With /proc read-only, a command cannot write to the memory of the sandbox's init.
            *("--proc", "/proc", "--remount-ro", "/proc", "--remount-ro", "/dev"),
            *("--remount-ro", "/", "--chdir", str(WORKSPACE)),
            # A session of its own keeps `kill 0` from the watcher, and input from the terminal.
            *("setsid", "prlimit", "--core=0", *_limits(self.policy)),
        ]


def _system_mounts(hidden: Iterable[Path]) -> Iterator[str]:
    """The system's folders, with a cover over each of `hidden` that lies in them."""
    shown = []
    for folder in map(Path, SYSTEM_FOLDERS):
        if folder.is_symlink():
            yield from ("--symlink", str(folder.readlink()), str(folder))
        elif folder.is_dir():
            shown.append(folder)
            yield from ("--ro-bind", str(folder), str(folder))
    real = (path.resolve() for path in hidden if os.access(path, os.F_OK))
    inside = (path for path in real if any(map(path.is_relative_to, shown)))
    for path in outermost(map(_first_closed, inside)):
        if path.is_dir():
            yield from ("--tmpfs", str(path), "--remount-ro", str(path))
        else:
            yield from ("--ro-bind", os.devnull, str(path))


def _first_closed(path: Path) -> Path:
    """`path`, or the folder above it at which the `UNPRIVILEGED` user would be stopped."""
    closed = (each for each in reversed(path.parents) if not each.stat().st_mode & stat.S_IXOTH)
    return next(closed, path) if os.geteuid() == 0 else path


def _replaced_files(private: str) -> Iterator[str]:
    for name in ("passwd", "group", "hosts", "resolv.conf"):
        if (file := Path("/etc", name)).exists():  # It may be a link into /run.
            yield from ("--ro-bind", f"{private}/{name}", str(file.resolve()))


def _limits(policy: SandboxPolicy) -> Iterator[str]:
    # Not RLIMIT_AS: Node, Go and Java reserve far more addresses than they ever use.
    memory = None if policy.memory_mb is None else int(policy.memory_mb * 2**20)
    for option, kind, wanted in (
        ("nproc", resource.RLIMIT_NPROC, policy.pids_limit),
        ("data", resource.RLIMIT_DATA, memory),
    ):
        if wanted is not None:
            hard = resource.getrlimit(kind)[1]
            yield f"--{option}={wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)}"


def _program(name: str) -> str:
    if (found := shutil.which(name) or shutil.which(name, path=_PATH)) is None:
        package = _PACKAGES.get(name, "util-linux")
        raise SandboxUnavailableError(f"there is no {name} on PATH. Install the package {package}")
    return found
