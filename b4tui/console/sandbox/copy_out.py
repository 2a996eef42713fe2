"""Copying files out of a sandbox: a plan that is shown first, and is then carried out unchanged.

The sandbox's commands chose the names and the contents, and the server reports them, so neither is
trusted. Nothing is deleted, and no link below the chosen folder is followed.
"""

from __future__ import annotations

import asyncio
import errno
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from b4tui.console.approvals.file_diffs import content_diff
from b4tui.console.sandbox.file_sources import FileSource
from b4tui.console.sandbox.sandbox_facts import sandbox_block
from b4tui.console.session.services import Services
from b4tui.core.app.description import value_at
from b4tui.core.errors import B4Error
from b4tui.core.permissions.path_comparison import real_path
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.storage.files import open_without_links, replace_without_links
from b4tui.core.text.quantities import size
from b4tui.protocol.sandboxes import FileChange

MAX_REPLACED_BYTES = 64 << 20
MAX_PLAN_BYTES = 256 << 20

CHANGED_SINCE = "It changed on this machine after it was shown"
BREAKS_SEED = (
    "This adds files to the folder that seeds each sandbox. The app will not start until "
    "sandbox.workspace.source.include lists them."
)
_HIDDEN = "a hidden file, which programs may take settings or commands from"


@dataclass(frozen=True)
class FileCopy:
    path: str
    """Relative both to the sandbox's workspace and to the plan's folder."""
    content: bytes
    replaced: bytes | None
    """What this machine's file held when it was shown. None if there was none."""
    executable: bool
    protected: str
    """What the path is, such as "the env file", if writing it needs a question of its own."""
    diff: str | None

    @property
    def effect(self) -> str:
        if self.replaced is None:
            return f"new{', executable' if self.executable else ''}, {size(len(self.content))}"
        return f"replaces {size(len(self.replaced))} with {size(len(self.content))}"


@dataclass(frozen=True)
class NotCopied:
    path: str
    reason: str


@dataclass(frozen=True)
class CopyPlan:
    folder: Path
    """A real path."""
    copies: list[FileCopy]
    left_out: list[NotCopied]
    seed: Path | None
    """The real path of the folder that seeds the app's sandboxes, if the config names one."""

    @property
    def warning(self) -> str:
        new = (self.folder / copy.path for copy in self.copies if copy.replaced is None)
        return BREAKS_SEED if self.seed and any(p.is_relative_to(self.seed) for p in new) else ""

    def write(self, *, protected: bool = False) -> tuple[list[FileCopy], list[NotCopied]]:
        """Write the ordinary or the protected copies. Returns the written and failed. Blocks."""
        written, failed = [], []
        for copy in (copy for copy in self.copies if bool(copy.protected) == protected):
            target = self.folder / copy.path
            unchanged = partial(_require_as_shown, target, copy.replaced)
            try:
                mode = 0o777 if copy.executable else 0o666
                replace_without_links(target, copy.content, mode, last_check=unchanged)
                written.append(copy)
            except (OSError, B4Error) as error:
                failed.append(NotCopied(copy.path, _cause(error)))
        return written, failed


def usual_folder(services: Services, changes: Iterable[FileChange]) -> Path:
    """The folder to suggest: where the files came from, unless a new one would break the seed."""
    app, seed = services.target.app, _seed_folder(services)
    if app is None or (seed and any(change.status == "added" for change in changes)):
        return Path(f"~/{app.name if app else 'b4tui'}-files")
    return seed or app.workspace


async def plan_copy(
    services: Services, source: FileSource, changes: Iterable[FileChange], folder: Path
) -> CopyPlan:
    """Read the files on both sides. What is written later is what is read here."""
    protected = await asyncio.to_thread(_protected_paths, services)
    seed = _seed_folder(services)
    real_seed = await asyncio.to_thread(real_path, seed) if seed else None
    plan, total = CopyPlan(await asyncio.to_thread(real_path, folder), [], [], real_seed), 0
    for change in changes:
        try:
            _require_copyable(change)
            if (content := await source.read(change.path)) is None:
                raise B4Error("It is no longer in the sandbox")
            copy = await asyncio.to_thread(_plan_one, plan.folder, change, content, protected)
        except (OSError, ValueError, B4Error) as error:
            plan.left_out.append(NotCopied(change.path, _cause(error)))
            continue
        plan.copies.append(copy)
        if (total := total + len(content) + len(copy.replaced or b"")) > MAX_PLAN_BYTES:
            raise B4Error(f"That is over {size(MAX_PLAN_BYTES)} at once. Choose fewer files.")
    return plan


def word_failures(failed: Sequence[NotCopied], most: int = 3) -> str:
    lines = [f"Not copied: {each.path}. {each.reason}." for each in failed[:most]]
    return "\n".join([*lines, *([f"And {len(failed) - most:,} more."] if failed[most:] else [])])


def _require_copyable(change: FileChange) -> None:
    if change.status == "removed":
        raise B4Error("It was removed, and a copy deletes nothing")
    if change.kind != "file":
        raise B4Error("It is a link" if change.kind == "link" else "It is not a regular file")
    if not change.path.isprintable() or {"", ".", ".."} & {*change.path.split("/")}:
        raise B4Error("Its name has a hidden character, or leads out of the folder")


def _plan_one(
    folder: Path, change: FileChange, content: bytes, protected: ProtectedPaths | None
) -> FileCopy:
    target = folder / change.path
    if (replaced := _content_of(target)) == content:
        raise B4Error("It is the same on this machine")
    place = protected.find(target, writing=True) if protected else None
    is_hidden = any(name.startswith(".") for name in change.path.split("/"))
    label = place.label if place else _HIDDEN if is_hidden else ""
    diff = content_diff(replaced or b"", content)
    return FileCopy(change.path, content, replaced, change.executable, label, diff)


def _seed_folder(services: Services) -> Path | None:
    app = services.target.app
    seed = value_at(sandbox_block(services), "workspace", "source", "directory")
    return app.root / seed if app and isinstance(seed, str) else None


def _protected_paths(services: Services) -> ProtectedPaths | None:
    if (stores := services.stores) is None:
        return None
    summary = stores.summary()
    return ProtectedPaths(stores.app, stores.app.root / summary.env_file, summary.app_dir)


def _content_of(target: Path) -> bytes | None:
    try:
        with open_without_links(target) as file:
            content = file.read(MAX_REPLACED_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(content) > MAX_REPLACED_BYTES:
        raise B4Error(f"The file that it would replace is over {size(MAX_REPLACED_BYTES)}")
    return content


def _require_as_shown(target: Path, shown: bytes | None) -> None:
    if _content_of(target) != shown:
        raise B4Error(CHANGED_SINCE)


def _cause(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error).rstrip(".")
    if error.errno in (errno.ENOTDIR, errno.ELOOP, errno.EINVAL):
        return "On this machine, a link or another kind of file is in the way"
    return f"On this machine: {error.strerror}"
