"""Sandboxes in containers, through the `docker` or `podman` command."""

from __future__ import annotations

import asyncio
import csv
import io
import os
import re
import shlex
import shutil
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from b4tui.core.errors import B4Error
from b4tui.sdk.backends import CommandResult
from b4tui.sdk.sandbox.host_files import HostFiles, Owner
from b4tui.sdk.sandbox.local_provider import DEFAULT_USER, LocalProvider, LocalSandbox, user_inside
from b4tui.sdk.sandbox.processes import (
    INTERACTIVE_BASH,
    SHELL_VARIABLES,
    START_TIMEOUT_S,
    VARIABLES_FILE,
    HeldProcess,
    NotStartedError,
    NoTunDeviceError,
    SandboxProcess,
    command_argv,
    with_note,
)
from b4tui.sdk.sandbox.provider import WORKSPACE, SandboxPolicy, SandboxUnavailableError
from b4tui.sdk.sandbox.storage import short_hash

_IMAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/:@-]{0,511}")
# Docker's client copies these from its own config into each container, passwords and all.
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")
_ROOTLESS_DOCKER_HOST = "10.0.2.2"
_OWN_PROMPTS = "where a command could answer its own prompts"
_ENDED = f"The container was ended, with all its processes. Only {WORKSPACE} was kept."

# The container's first process. It says what the kernel really enforces, since an engine drops
# a limit that it cannot set with only a warning. Given a port and addresses, it tries that port
# on each of them and on its gateway. Then it reaps orphans until its input closes.
_INIT = f"""
cd /sys/fs/cgroup
limited() {{
    for file in "${{@:2}}"; do
        read -r value _ <"$file" && [[ $value =~ ^[0-9]{{1,18}}$ ]] && found+=" $1" && return
    done 2>/dev/null
}}
limited pidsLimit pids.max pids/pids.max
limited memoryMb memory.max memory/memory.limit_in_bytes
limited cpus cpu.max cpu/cpu.cfs_quota_us
[[ -O {WORKSPACE} ]] && found+=" owner"
while read -r _ to via _; do
    [[ $1 && $to == 00000000 && $via != 00000000 ]] || continue
    printf -v gateway %d.%d.%d.%d 0x${{via:6}} 0x${{via:4:2}} 0x${{via:2:2}} 0x${{via::2}}
    set -- "$@" "$gateway"
done </proc/net/route
for host in "${{@:2}}"; do
    read -rt 1 < <(: >"/dev/tcp/$host/$1") || kill $!
done 2>/dev/null
echo "ready$found"
while read -r _; do :; done
"""


class DockerSandbox(LocalProvider):
    """A container of `image` for each thread, with its files mounted at `/workspace`.

    `scope` keeps one app's threads apart from another's. `storage` is the folder for their files.
    `images` says which other images `sandbox.thread` may choose. `command` is the engine with any
    options of its own: by default `docker`, or `podman` if there is none. `network` is the
    engine's network for sandboxes that may have one.
    """

    def __init__(
        self,
        *,
        scope: str,
        image: str,
        images: Callable[[str], bool] | None = None,
        command: str | Sequence[str] | None = None,
        network: str | None = None,
        storage: str | Path | None = None,
    ) -> None:
        super().__init__(scope, storage)
        if not image:
            raise B4Error('DockerSandbox needs an image, such as image="python:3.13-slim".')
        if network == "host":
            raise B4Error(
                "On the host's network, a command could answer its own prompts. Give DockerSandbox "
                "another network, or none."
            )
        command = command or next(filter(shutil.which, ("docker", "podman")), "docker")
        self._engine = _Engine([command] if isinstance(command, str) else command, network)
        self._image = image
        self._images = images
        self.name = Path(self._engine.argv[0]).name

    async def destroy(self, thread_id: str) -> None:
        if await self.open_files(thread_id) is not None:
            await self.release(thread_id)
            # Another runtime, such as the one before a reload, may hold a container too.
            with suppress(SandboxUnavailableError):
                names = await self._containers()
                ending = f"-{self._storage.workspace(thread_id).name}"
                await self._engine.remove([name for name in names if name.endswith(ending)])
        await super().destroy(thread_id)

    async def clear_strays(self) -> None:
        # Listed first, so that a runtime that starts in between is not taken for dead.
        names: list[str] = []
        with suppress(SandboxUnavailableError):
            names = await self._containers()
        living = await asyncio.to_thread(self._storage.clear_strays)
        await self._engine.remove([name for name in names if name.split("-")[1] not in living])
        await asyncio.to_thread(_end_forgotten_containers, self._storage.folder / "runtimes")

    async def _containers(self) -> list[str]:
        label = f"label={self._label()}"
        listed = await self._engine.call("ps", "--all", "--filter", label, "--format", "{{.Names}}")
        return listed.split()

    def _own_refusals(self, policy: SandboxPolicy) -> Iterator[str]:
        image = policy.image or self._image
        if not _IMAGE.fullmatch(image):
            yield f"{image!r} is not the name of an image."
        elif image != self._image and not (self._images and self._images(image) is True):
            yield f"The image {image} is not allowed. Pass DockerSandbox an `images` that takes it."

    def _host_owner(self, policy: SandboxPolicy) -> Owner:
        return user_inside(policy)

    def _new_sandbox(
        self, policy: SandboxPolicy, files: HostFiles, workspace: Path, private: Path
    ) -> LocalSandbox:
        image = policy.image or self._image
        return _Container(policy, files, workspace, private, self._engine, image, self._label())

    def _label(self) -> str:
        return f"b4tui.sandbox={short_hash(str(self._storage.folder))}"


def _end_forgotten_containers(runtimes: Path) -> None:
    """End what Podman leaves, and does not list, when it is killed as it creates a container.

    Its monitor was started in the folder of a provider that has since been cleared.
    """
    import psutil

    for monitor in psutil.process_iter():
        with suppress(psutil.Error):
            if monitor.name() != "conmon":
                continue
            if (folder := Path(monitor.cwd())).parent == runtimes and not folder.exists():
                for waiting in monitor.children():
                    waiting.kill()  # The monitor then exits.


class _Engine:
    """The `docker` or `podman` command."""

    def __init__(self, argv: Sequence[str], network: str | None) -> None:
        # Absolute if it is a path, since containers are started from another folder.
        self.argv = [str(Path(argv[0]).absolute()) if os.sep in argv[0] else argv[0], *argv[1:]]
        self.network = network
        self._is_podman: bool | None = None

    async def is_podman(self) -> bool:
        """Asked, since Podman is often installed under the name `docker`."""
        if self._is_podman is None:
            # Podman prints the name that it was called by, but its help names itself.
            self._is_podman = "Manage pods" in await self.call("--help")
        return self._is_podman

    async def require_closed_loopback(self) -> list[str]:
        """Refuse a virtual machine's network. Gives the addresses that a container must try.

        Such an engine forwards an address of its own choice to the host's loopback, and only an
        internal network has no route to it.
        """
        is_podman = await self.is_podman()
        docker_fields = "{{.KernelVersion}} {{.OperatingSystem}} {{.SecurityOptions}}"
        about = await self.call(
            "info", "--format", "{{.Host.Kernel}}" if is_podman else docker_fields
        )
        # Under WSL, Docker Desktop has this very kernel.
        if about.split()[:1] == [os.uname().release] and "Desktop" not in about:
            return ["127.0.0.1", *[_ROOTLESS_DOCKER_HOST] * ("name=rootless" in about)]
        inspect = ("network", "inspect", "--format", "{{.Internal}}")
        if self.network and (await self.call(*inspect, self.network)).strip() == "true":
            return ["127.0.0.1"]
        raise SandboxUnavailableError(
            f"{self.argv[0]} runs in a virtual machine, whose network leads to this machine's "
            f"loopback, {_OWN_PROMPTS}. Remove sandbox.network, or give DockerSandbox a `network` "
            "that was created with --internal"
        )

    async def call(self, *arguments: str) -> str:
        process = SandboxProcess([*self.argv, *arguments])
        try:
            in_time = await process.exits_within(START_TIMEOUT_S)
        finally:
            await asyncio.shield(process.kill())
        result = await process.output()
        if result.exit_code:
            fault = result.stderr.strip() if in_time else f"no answer in {START_TIMEOUT_S} s"
            raise SandboxUnavailableError(f"`{self.argv[0]} {arguments[0]}` failed: {fault}")
        return result.stdout

    async def remove(self, names: Sequence[str]) -> None:
        """Remove containers that may be removing themselves. What stays is a later stray."""
        # If a container's monitor was killed, Podman's first try only finds that it has stopped.
        for _ in range(2 if names else 0):
            with suppress(SandboxUnavailableError):
                at_once = ["--time=0"] if await self.is_podman() else []
                await self.call("rm", "--force", "--volumes", *at_once, *names)
                return


class _Container(LocalSandbox):
    """A thread's container. It is replaced whenever it has to be ended or takes no command."""

    def __init__(
        self,
        policy: SandboxPolicy,
        files: HostFiles,
        workspace: Path,
        private: Path,
        engine: _Engine,
        image: str,
        label: str,
    ) -> None:
        super().__init__(policy, files, workspace, private)
        self._engine = engine
        self._image = image
        self._label = label
        self._name = ""
        self._cwd = private.parent
        """Podman's monitor leaves a file named `oom` in the folder where it was started."""
        self._init: HeldProcess | None = None
        self._changing = asyncio.Lock()

    async def start(self) -> None:
        await asyncio.to_thread(self.write_variables)
        await self._running()

    async def run_command(self, command: str, cwd: Path) -> CommandResult:
        inside = command_argv(command, cwd)
        with suppress(NotStartedError):  # As when processes left behind have used up the limit.
            return await self._run(inside)
        return await self._run(inside)

    async def shell_argv(self) -> Sequence[str]:
        shell = ("/bin/sh", "-c", f"{SHELL_VARIABLES}; exec {INTERACTIVE_BASH}")
        return [*self._engine.argv, "exec", "--interactive", "--tty", await self._running(), *shell]

    async def end_processes(self) -> None:
        async with self._changing:
            await self._stop()

    async def _run(self, inside: Sequence[str]) -> CommandResult:
        name = await self._running()
        process = SandboxProcess([*self._engine.argv, "exec", name, *inside], cwd=self._cwd)
        in_time = False
        try:
            in_time = await process.exits_within(self.policy.timeout_ms / 1000)
        finally:
            # Killing the client would leave the command running, so the container goes.
            if not in_time:
                await asyncio.shield(self._end(name, process))
        try:
            result = await process.command_result(self.policy, in_time=in_time)
        except NotStartedError:
            await self._end(name, process)
            raise
        was_ended = self._init is None or name != self._name
        return with_note(result, _ENDED) if result.exit_code and was_ended else result

    async def _end(self, name: str, client: SandboxProcess) -> None:
        async with self._changing:
            if name == self._name:
                await self._stop()
        await client.kill()

    async def _running(self) -> str:
        """The name of the container, which is started if need be."""
        async with self._changing:
            self.require_live()
            if self._init is None or not self._init.is_running:
                await self._stop()
                runtime, unique = self.private.parent.name, os.urandom(4).hex()
                self._name = f"b4tui-{runtime}-{unique}-{self.workspace.name}"
                start = self._start_connected if self.policy.network == "allow" else self._start
                try:
                    await start()
                except BaseException:
                    await asyncio.shield(self._stop())
                    raise
            return self._name

    async def _start_connected(self) -> None:
        """Start it, and refuse it if it reaches a listener on the host's loopback."""
        addresses = await self._engine.require_closed_loopback()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            await self._start(str(listener.getsockname()[1]), *addresses)
            listener.setblocking(False)
            try:
                listener.accept()[0].close()
            except BlockingIOError:
                return
        raise SandboxUnavailableError(
            f"the container's network leads to this machine's loopback, {_OWN_PROMPTS}. Turn that "
            "off in the engine, give DockerSandbox another `network`, or remove sandbox.network"
        )

    async def _start(self, *port_and_addresses: str) -> None:
        argv = [*self._run_argv(await self._engine.is_podman()), *port_and_addresses]
        self._init = HeldProcess(argv, cwd=self._cwd)
        try:
            found = (await self._init.ready()).split()
        except NoTunDeviceError:
            raise
        except SandboxUnavailableError as error:
            pull = shlex.join([self._engine.argv[0], "pull", self._image])
            raise SandboxUnavailableError(
                f"{error.reason.removesuffix('.')}. The engine must be running on this machine, "
                f"and the image must be there (`{pull}`) and have bash"
            ) from None
        self._require_enforced(found)

    async def _stop(self) -> None:
        init, self._init = self._init, None
        if init is not None and not await init.stop():
            await self._engine.remove([self._name])

    def _require_enforced(self, found: Sequence[str]) -> None:
        for key, limit in (
            ("security.pidsLimit", self.policy.pids_limit),
            ("resources.memoryMb", self.policy.memory_mb),
            ("resources.cpus", self.policy.cpus),
        ):
            if limit is not None and key.partition(".")[2] not in found:
                raise SandboxUnavailableError(
                    f"{self._engine.argv[0]} cannot enforce sandbox.{key} here. Without root, it "
                    "needs cgroup v2 with that controller delegated to your user. "
                    "BubblewrapSandbox needs no cgroups"
                )
        if "owner" not in found:
            raise SandboxUnavailableError(
                "the container's user is not the owner of its files on this machine. Remove "
                "sandbox.security.runAsNonRoot, or with rootless Docker set it to False"
            )

    def _run_argv(self, is_podman: bool) -> list[str]:
        policy = self.policy
        network = self._engine.network or ("private" if is_podman else "bridge")
        argv = [
            *(*self._engine.argv, "run", "--rm", "--interactive", "--pull=never"),
            *(f"--name={self._name}", f"--label={self._label}", "--log-driver=none"),
            *("--hostname=sandbox", f"--workdir={WORKSPACE}", "--no-healthcheck"),
            f"--network={network if policy.network == 'allow' else 'none'}",
            f"--pids-limit={policy.pids_limit}",
            # A device node in the workspace would be one on the host too.
            f"--cap-drop={'ALL' if policy.drop_all_capabilities else 'MKNOD'}",
            *self._user_options(is_podman),
            _mount(self.workspace, str(WORKSPACE), is_podman),
            _mount(self.private / "variables", VARIABLES_FILE, is_podman, "readonly"),
        ]
        if is_podman:
            argv += ["--http-proxy=false", "--env-host=false", "--read-only-tmpfs=false"]
        else:
            argv += [f"--env={n}=" for name in _PROXY_VARIABLES for n in (name, name.lower())]
        if policy.no_new_privileges:
            argv.append("--security-opt=no-new-privileges")
        if policy.read_only_root_filesystem:
            argv += ["--read-only", "--tmpfs=/tmp:rw,exec,mode=1777", "--tmpfs=/run"]
        if policy.memory_mb is not None:
            memory = int(policy.memory_mb * 2**20)
            argv += [f"--memory={memory}", f"--memory-swap={memory}"]
        if policy.cpus is not None:
            argv.append(f"--cpus={policy.cpus:g}")
        return [*argv, "--entrypoint=bash", self._image, "-c", _INIT, "bash"]

    def _user_options(self, is_podman: bool) -> list[str]:
        """Commands must run as the user who owns the files on the host."""
        is_root = os.geteuid() == 0
        default = DEFAULT_USER if is_root or is_podman else (os.geteuid(), os.getegid())
        uid, gid = user_inside(self.policy, default)
        is_mapped = is_podman and not is_root and uid != 0
        return [f"--user={uid}:{gid}", *[f"--userns=keep-id:uid={uid},gid={gid}"] * is_mapped]


def _mount(source: Path, target: str, is_podman: bool, *more: str) -> str:
    """A `--mount` option, whose value is a line of CSV."""
    for_selinux = ["relabel=shared"] * is_podman
    fields = ["type=bind", f"source={source}", f"target={target}", *for_selinux, *more]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"
