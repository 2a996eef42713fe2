"""A loaded app with its own workspace and stores, and none of the config's ways to the outside."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from b4tui.core.app.folder import App
from b4tui.core.approvals.grants import SqliteGrantStore
from b4tui.core.clock import now_iso
from b4tui.core.config import Config
from b4tui.core.config.deployment import Sandbox
from b4tui.core.config.model import Approvals, Backends, Permissions, Shell, Summarization
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.evals.cases import SeededMemory
from b4tui.core.memory.agent_tools.remember import proposal
from b4tui.core.offloads.output_folder import FOLDER as OUTPUTS
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rules import PATH_KEYS
from b4tui.core.system_prompt.assembly import PromptPart
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.approvals.grant_lifecycle import Grants
from b4tui.runtime.approvals.rule_sources import AppRules
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.memory.app_memory import AppMemory
from b4tui.runtime.memory.route_memory import BoundMemory
from b4tui.runtime.tools.shell_commands import CommandRunner
from b4tui.runtime.tools.workspace import Workspace
from b4tui.sdk.backends import LocalFilesystem

if TYPE_CHECKING:
    from b4tui.sdk.sandbox import SeedFile

MAX_WORKSPACE_FILES = 50_000
MAX_WORKSPACE_BYTES = 2**30


@dataclass(frozen=True)
class ReadOnlyApp(App):
    """The real app, for loading. Nothing is kept in its `.b4/`, such as an MCP server's tools."""

    def make_state_dirs(self) -> None:
        raise StoreError("An eval writes nothing to the app's own .b4/.")


@dataclass(frozen=True)
class AppCopy(App):
    """The app's own code, with its workspace and `.b4/` in another folder."""

    folder: Path = field(kw_only=True)

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    @property
    def state_dir(self) -> Path:
        return self.folder / ".b4"


@dataclass(frozen=True)
class _CopyFilesystem(LocalFilesystem):
    """Holds even where a rule of the config would let `current_run().fs` write elsewhere."""

    workspace: Path

    def write_file(self, path: Path, content: bytes) -> None:
        if not path.is_relative_to(self.workspace):
            raise PermissionError(f"An eval writes only in its copy of the workspace, not {path}")
        super().write_file(path, content)


class CopiedMemory(BoundMemory):
    """A route's memory, on the copy's store."""

    def __init__(self, original: BoundMemory, memory: AppMemory) -> None:
        vars(self).update(vars(original))
        self._memory = memory

    def seed(self, given: SeededMemory) -> None:
        """Store an active memory, with no review."""
        kind, now = self._definition.kind, now_iso()
        record = proposal(kind, self.namespace(), given.data, now, content=given.content)
        record = replace(record, id=given.id or record.id, status="active")
        self._memory.store.put(record, self._memory.embed(record.content))


class SandboxSubstitute(Workspace):
    """A copy in place of a sandbox, whose prompt has the app's `AGENTS.md` until it has its own."""

    def __init__(self, loaded: LoadedApp, original: App) -> None:
        super().__init__(loaded)
        self._notes = original.workspace / "AGENTS.md"

    def with_own_notes(self, part: PromptPart) -> PromptPart:
        file = part.file if part.name == "agents_md" else None
        if not file or file.path.exists() or self._notes.is_symlink() or not self._notes.is_file():
            return part
        content = self._notes.read_bytes()
        return replace(part, text=file.fragment_of(content, len(content)))


def sandbox_seed(app: App, block: Sandbox) -> Sequence[SeedFile]:
    """What a sandbox starts with. A function that chooses that is app code, and is not called."""
    from b4tui.runtime.sandboxes.seeds import WorkspaceSeed

    is_fixed = isinstance(block.workspace, Mapping)
    return WorkspaceSeed.capture(app, block.workspace).source.files if is_fixed else ()


def write_seed(copy: AppCopy, files: Sequence[SeedFile]) -> None:
    copy.workspace.mkdir()
    for file in files:
        target = copy.workspace / file.path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.content)
        target.chmod(0o755 if file.executable else 0o644)


def workspace_entries(app: App) -> list[str]:
    """What each copy gets, folders before their contents. Offloaded outputs are left out."""
    entries = [app.workspace] if app.workspace.is_dir() else []
    size = 0
    for entry in entries:
        if entry == app.workspace or (entry.is_dir() and not entry.is_symlink()):
            entries += (path for path in entry.iterdir() if path != app.workspace / OUTPUTS)
        size += entry.lstat().st_size
        if len(entries) > MAX_WORKSPACE_FILES or size > MAX_WORKSPACE_BYTES:
            raise B4Error(
                f"Each case gets a copy of the workspace, which may hold {MAX_WORKSPACE_FILES:,} "
                f"files and {MAX_WORKSPACE_BYTES // 2**30} GiB. Move the bulk of it elsewhere."
            )
    return [str(entry).removeprefix(str(app.workspace)) or "/" for entry in entries]


def copy_workspace(app: App, copy: AppCopy, entries: list[str]) -> None:
    """Paths are text here, since making a `Path` of each would take as long as the copying."""
    source_root, target_root = str(app.workspace), str(copy.workspace)
    for entry in entries:
        source, target = source_root + entry, target_root + entry
        try:
            mode = os.lstat(source).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(mode):
            Path(target).symlink_to(_in_copy(str(Path(source).readlink()), app, copy))
        elif stat.S_ISDIR(mode):
            Path(target).mkdir()
        elif stat.S_ISREG(mode):  # Not a pipe or a socket.
            shutil.copyfile(source, target)
            os.chmod(target, stat.S_IMODE(mode))  # noqa: PTH101


def change_files(copy: AppCopy, changes: Mapping[str, str | None]) -> None:
    """Write each file of the copy's workspace, or for None remove it."""
    for name, text in changes.items():
        file = copy.workspace / name
        if not file.parent.resolve().is_relative_to(copy.workspace):
            raise B4Error(f"The case's file {name} lies outside the workspace, or behind a link.")
        try:
            file.unlink(missing_ok=True)
            if text is not None:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(text.encode())
        except OSError as error:
            raise B4Error(f"Cannot change the case's file {name}: {error.strerror}.") from error


def loaded_copy(loaded: LoadedApp, copy: AppCopy, *, offline: bool) -> LoadedApp:
    """The app on the copy's stores. `offline` also leaves out summaries and embeddings."""
    config = _isolated_config(loaded, copy, offline=offline)
    protected = ProtectedPaths(copy, loaded.env_file, config.app_dir)
    mode = config.permissions.mode
    commands = CommandRunner(config, protected, mode)
    return replace(
        loaded,
        app=copy,
        config=config,
        rules=AppRules(config, mode, protected, commands.confinement),
        threads=SqliteThreadStore(copy),
        grants=Grants(config.approvals, SqliteGrantStore(copy)),
        memory=AppMemory(copy, config, per_user=loaded.hooks.keeps_apart("memory")),
        commands=commands,
        store_options={} if offline else loaded.store_options,
    )


def _isolated_config(loaded: LoadedApp, copy: AppCopy, *, offline: bool) -> Config:
    config, shell = loaded.config, loaded.config.shell
    vector = None if offline else config.memory.vector
    # Only a `shell.read` that is in force has been checked against the protected paths.
    read = shell.read if loaded.confinement.state == "on" else []
    return config.model_copy(
        update={
            "backends": Backends(filesystem=_CopyFilesystem(copy.workspace)),
            "permissions": _permissions(config.permissions, loaded.app, copy),
            "shell": Shell(read=read, env=shell.env),
            "approvals": Approvals(),
            "checkpointer": None,
            "threads_store": None,
            "sandbox": None,
            "memory": config.memory.model_copy(update={"store": None, "vector": vector}),
            "summarization": Summarization() if offline else config.summarization,
        }
    )


def _permissions(given: Permissions, app: App, copy: AppCopy) -> Permissions:
    """The config's own rules. A store has saved ones, and takes the place of the config's."""
    if given.store is not None:
        return Permissions()
    deny = dict(given.deny)
    for key in deny.keys() & set(PATH_KEYS):
        rooted = (path if path[:1] == "/" else f"{app.root}/{path}" for path in deny[key])
        deny[key] = [*deny[key], *(_in_copy(path, app, copy) for path in rooted)]
    mode = "interactive" if given.mode == "bypass" else given.mode
    return given.model_copy(update={"mode": mode, "deny": deny})


def _in_copy(path: str, app: App, copy: AppCopy) -> str:
    """An absolute path into the real workspace, as the same place in the copy."""
    is_inside = Path(path).is_relative_to(app.workspace)
    return path.replace(str(app.workspace), str(copy.workspace), 1) if is_inside else path
