"""What the bubblewrap and container providers share: files on the host, and a lifecycle."""

from __future__ import annotations

import asyncio
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from b4tui.core.errors import B4Error
from b4tui.sdk.backends import CommandResult, ExecBackend
from b4tui.sdk.sandbox.host_files import HostFiles, Owner, remove_tree
from b4tui.sdk.sandbox.provider import (
    WORKSPACE,
    Preflight,
    SandboxFiles,
    SandboxPolicy,
    SandboxUnavailableError,
    Seed,
)
from b4tui.sdk.sandbox.storage import SandboxStorage

DEFAULT_USER = (1000, 1000)


class LocalSandbox(ABC):
    """A live sandbox. `private` is a folder of the host that lasts until it is released."""

    workspace_root = WORKSPACE

    def __init__(
        self, policy: SandboxPolicy, filesystem: HostFiles, workspace: Path, private: Path
    ) -> None:
        self.policy = policy
        self.filesystem = filesystem
        self.workspace = workspace
        self.private = private
        self._is_released = False

    @property
    def exec(self) -> ExecBackend:
        return self

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def run_command(self, command: str, cwd: Path) -> CommandResult: ...

    @abstractmethod
    async def shell_argv(self) -> Sequence[str]: ...

    @abstractmethod
    async def end_processes(self) -> None: ...

    async def release(self) -> None:
        self._is_released = True
        await self.end_processes()
        with suppress(FileNotFoundError):
            await asyncio.to_thread(remove_tree, str(self.private))

    def require_live(self) -> None:
        if self._is_released:
            raise SandboxUnavailableError("it has been released. Start another run")

    def write_private(self, name: str, content: bytes) -> Path:
        """Write a file for the sandbox to mount. Blocks."""
        self.private.mkdir(exist_ok=True)
        self.private.chmod(0o755)
        (file := self.private / name).write_bytes(content)
        file.chmod(0o644)
        return file

    def write_variables(self, **defaults: str) -> None:
        variables = {"HOME": str(WORKSPACE), **defaults, **self.policy.env}
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        self.write_private("variables", os.fsencode("".join(lines)))


class LocalProvider(ABC):
    """A `SandboxProvider` whose workspaces are folders of this machine."""

    name: str

    def __init__(self, scope: str, storage: str | Path | None) -> None:
        if not isinstance(scope, str) or not scope.strip():
            raise B4Error(f"{type(self).__name__} needs a scope: a name such as that of your app.")
        self._storage = SandboxStorage(scope, storage)
        self._live: dict[str, LocalSandbox] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @abstractmethod
    def _own_refusals(self, policy: SandboxPolicy) -> Iterator[str]: ...

    @abstractmethod
    def _host_owner(self, policy: SandboxPolicy) -> Owner:
        """Who owns the files on the host, when the runtime is root."""

    @abstractmethod
    def _new_sandbox(
        self, policy: SandboxPolicy, files: HostFiles, workspace: Path, private: Path
    ) -> LocalSandbox: ...

    def refusals(self, policy: SandboxPolicy) -> Sequence[str]:
        return [*self._shared_refusals(policy), *self._own_refusals(policy)]

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        thread_id = f"preflight-{os.urandom(8).hex()}"
        try:
            sandbox = await self.acquire(thread_id, policy)
            result = await sandbox.run_command(": > written", WORKSPACE)
        except SandboxUnavailableError as error:
            return Preflight(False, error.reason)
        finally:
            with suppress(OSError, SandboxUnavailableError):
                await self.destroy(thread_id)
        if result.exit_code:
            return Preflight(False, f"a command gave code {result.exit_code}: {result.stderr}")
        return Preflight(True, f"{self.name}, with files in {self._storage.folder}")

    async def acquire(self, thread_id: str, policy: SandboxPolicy, seed: Seed = ()) -> LocalSandbox:
        if refusals := self.refusals(policy):
            raise SandboxUnavailableError(" ".join(refusals).removesuffix("."))
        async with self._lock(thread_id):
            live = self._live.get(thread_id)
            if live is not None and live.policy == policy and live.workspace.is_dir():
                return live
            await self._release(thread_id)
            try:
                sandbox = await asyncio.to_thread(self._prepare, thread_id, policy, seed)
                try:
                    await sandbox.start()
                except BaseException:
                    await asyncio.shield(sandbox.release())
                    raise
            except OSError as error:
                raise SandboxUnavailableError(str(error)) from error
            self._live[thread_id] = sandbox
            return sandbox

    async def release(self, thread_id: str) -> None:
        async with self._lock(thread_id):
            await self._release(thread_id)

    async def destroy(self, thread_id: str) -> None:
        async with self._lock(thread_id):
            await self._release(thread_id)
            await asyncio.to_thread(self._storage.remove, thread_id)

    async def open_files(self, thread_id: str) -> SandboxFiles | None:
        return await asyncio.to_thread(self._storage.files, thread_id)

    async def copy(self, thread_id: str, new_thread_id: str) -> None:
        await asyncio.to_thread(self._storage.copy, thread_id, new_thread_id)

    async def clear_strays(self) -> None:
        await asyncio.to_thread(self._storage.clear_strays)

    def _prepare(self, thread_id: str, policy: SandboxPolicy, seed: Seed) -> LocalSandbox:
        files = self._storage.prepare(thread_id, seed, self._host_owner(policy))
        workspace = self._storage.workspace(thread_id)
        return self._new_sandbox(policy, files, workspace, self._storage.draft_path())

    async def _release(self, thread_id: str) -> None:
        if (sandbox := self._live.pop(thread_id, None)) is not None:
            await asyncio.shield(sandbox.release())

    def _lock(self, thread_id: str) -> asyncio.Lock:
        return self._locks.setdefault(thread_id, asyncio.Lock())

    def _shared_refusals(self, policy: SandboxPolicy) -> Iterator[str]:
        for key, given in (
            ("network.allowlist", policy.allowlist),
            ("network.denylist", policy.denylist),
            ("resources.diskGb", policy.disk_gb is not None),
        ):
            if given:
                yield f"{self.name} cannot enforce sandbox.{key}. Remove it."
        for key, limit in (("memoryMb", policy.memory_mb), ("cpus", policy.cpus)):
            if limit is not None and limit <= 0:
                yield f"sandbox.resources.{key} must be above 0. For no limit, remove it."
        for name, value in policy.env.items():
            if not (name.isascii() and name.isidentifier()) or "\0" in value:
                yield (
                    f"sandbox.env cannot set {name!r}. Use letters, digits and _ in a name, and no "
                    "NUL in a value."
                )
        if isinstance(policy.run_as_non_root, tuple) and 0 in policy.run_as_non_root:
            yield "sandbox.security.runAsNonRoot names root. Give ids above 0, or set it to False."


def user_inside(policy: SandboxPolicy, default: Owner = DEFAULT_USER) -> Owner:
    if isinstance(policy.run_as_non_root, tuple):
        return policy.run_as_non_root
    return default if policy.run_as_non_root else (0, 0)
