"""What `sandbox.provider` must do, and the data that passes to and from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from b4tui.core.errors import B4Error
from b4tui.core.permissions.confinement import SANDBOX_WORKSPACE
from b4tui.sdk.backends import ExecBackend, FilesystemBackend

WORKSPACE = SANDBOX_WORKSPACE
"""Where a sandbox sees its thread's files."""
TIMED_OUT = 124
"""The exit code of a command that reached its time limit."""


class SandboxUnavailableError(B4Error):
    """A sandbox cannot start. The run fails: nothing falls back to the host."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Sandbox unavailable: {reason} (B4_E2001)")
        self.reason = reason


@dataclass(frozen=True)
class SandboxPolicy:
    """What one sandbox may do: the config's `network`, `env`, `resources` and `security`."""

    network: Literal["allow", "deny"] = "deny"
    """Even "allow" leaves out the host's loopback, where a command could answer its own prompts."""
    allowlist: Sequence[str] = ()
    denylist: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    memory_mb: float | None = None
    cpus: float | None = None
    disk_gb: float | None = None
    timeout_ms: int = 120_000
    drop_all_capabilities: bool = True
    no_new_privileges: bool = True
    read_only_root_filesystem: bool = True
    run_as_non_root: bool | tuple[int, int] = True
    """True leaves the choice of user to the provider. A pair is a uid and a gid."""
    pids_limit: int = 512
    image: str | None = None
    """The image that `sandbox.thread` chose for this thread, in place of the provider's."""
    hidden: Sequence[Path] = ()
    """Folders and files of the host, such as the app's root, that must stay out of sight."""


@dataclass(frozen=True)
class Preflight:
    """Whether sandboxes can start here. `detail` says with what, or why not and what to do."""

    ok: bool
    detail: str = ""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class SeedFile:
    """A file that a new workspace starts with. Its path is relative to the workspace."""

    path: str
    content: bytes = field(repr=False)
    executable: bool = False


@dataclass(frozen=True)
class SeedLink:
    """A symbolic link that a new workspace starts with. Its target is a path of the sandbox."""

    path: str
    target: str


Seed = Iterable[SeedFile | SeedLink]


@dataclass(frozen=True)
class FileEntry:
    """One name in a workspace. It describes a link, and never what the link leads to."""

    path: Path
    kind: Literal["file", "folder", "link", "other"]
    size: int
    executable: bool
    modified_ns: int
    target: str | None = None


class SandboxFiles(FilesystemBackend, Protocol):
    """A thread's files, by their paths inside its sandbox. Every method blocks.

    Only `real_path` follows links, and as the sandbox would. To the other methods, a link on the
    way, a path outside the workspace, a pipe or a device is an `OSError`.
    """

    def stat(self, path: Path) -> FileEntry:
        """Describe one name."""

    def walk(self, path: Path, skip: Iterable[Path] = ()) -> Iterator[FileEntry]:
        """All below a folder, by name and parents first, less `skip` and what lies in those."""

    def remove(self, path: Path) -> None:
        """Remove a file, a link, or a folder with all that it holds."""


class SandboxHandle(Protocol):
    """One thread's sandbox, from `acquire` until `release`."""

    @property
    def workspace_root(self) -> Path: ...

    @property
    def filesystem(self) -> SandboxFiles: ...

    @property
    def exec(self) -> ExecBackend:
        """Runs commands inside. One that reaches the time limit gives the code `TIMED_OUT`."""

    async def shell_argv(self) -> Sequence[str]:
        """A command line of the host that opens a shell inside. It holds no secret."""


@runtime_checkable
class SandboxProvider(Protocol):
    """Makes a sandbox for each thread. Making the provider itself must start nothing."""

    @property
    def name(self) -> str:
        """For messages."""

    def refusals(self, policy: SandboxPolicy) -> Sequence[str]:
        """A sentence for each setting that cannot be enforced, naming its key. Starts nothing."""

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        """Try a sandbox with this policy, and leave nothing behind."""

    async def acquire(
        self, thread_id: str, policy: SandboxPolicy, seed: Seed = ()
    ) -> SandboxHandle:
        """The thread's sandbox, with the files that it had. May be called again at any time.

        `seed` is read only if the thread has no files yet, and is written whole or not at all.
        Raises `SandboxUnavailableError`, for a policy with refusals too.
        """

    async def release(self, thread_id: str) -> None:
        """End the thread's processes, and keep its files. An unknown thread is no error."""

    async def destroy(self, thread_id: str) -> None:
        """End its processes, and remove its files. An unknown thread is no error."""

    async def open_files(self, thread_id: str) -> SandboxFiles | None:
        """The thread's files, or None if it has none. Starts and ends no process."""

    async def copy(self, thread_id: str, new_thread_id: str) -> None:
        """Give a thread that has no files a copy of another's, whole, or raise `B4Error`."""

    async def clear_strays(self) -> None:
        """Remove what killed runtimes left. Spare live runtimes, and every thread's files."""
