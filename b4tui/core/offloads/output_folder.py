"""`workspace/tool-outputs/`: saving, finding, listing and collecting offloaded outputs."""

from __future__ import annotations

import hashlib
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import parent_folder, replace_without_links

FOLDER = "tool-outputs"
# File systems allow 255, and a file is first written under a longer name.
MAX_NAME_CHARS = 200

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9._-]")
_DIGEST_OR_CALL_ID = re.compile(r"-([0-9a-f]{16}|(call|toolu)_.*)\.txt$")


class OutputError(B4Error):
    """A path that does not name an offloaded output, or a folder that cannot hold one."""


class ExpiredOutputError(OutputError):
    """The path is in order, but its file is gone."""


@dataclass(frozen=True, slots=True)
class OutputFile:
    name: str
    size: int
    modified: float
    """When it was written, in epoch seconds. Only the agent's `readFile` may renew it."""
    collectable: bool = True
    """False for a file of the user's own, which the Python runtime never deletes."""

    @property
    def path(self) -> str:
        """Its path from the workspace, as a stub gives it."""
        return f"{FOLDER}/{self.name}"

    @property
    def tool(self) -> str:
        """The tool that made it: a guess if the call id has no known form, as both may hold `-`."""
        known = _DIGEST_OR_CALL_ID.search(self.name)
        return self.name[: known.start()] if known else self.name.partition("-")[0]

    def collectable_at(self, ttl_ms: int) -> float:
        return self.modified + ttl_ms / 1000


def file_name(tool: str, call_id: str) -> str:
    return _UNSAFE_IN_NAME.sub("_", f"{tool}-{call_id}.txt")


def _receipt(name: str, size: int) -> str:
    """A receipt's name. It holds the size, so that a file the user rewrote becomes theirs."""
    return f"{name}.{size}"


class OutputFolder:
    """An app's outputs. Calls block, and follow no link, so no file elsewhere is touched."""

    def __init__(self, app: App) -> None:
        self.path = app.workspace / FOLDER
        # An empty file here vouches for each output that the Python runtime saved.
        self._receipts = app.state_dir / "offloaded" if app.traits.vouches_for_outputs else None

    def save(self, tool: str, call_id: str, content: str) -> str:
        """Write an output and return its path from the workspace."""
        self._require_no_link()
        data, name = content.encode(), file_name(tool, call_id)
        # Local model servers give the same call ids in every thread.
        if len(name) > MAX_NAME_CHARS or os.path.lexists(self.path / name):
            name = file_name(tool, hashlib.sha256(data).hexdigest()[:16])
        if (self.path / name).is_symlink():
            raise OutputError(f"{FOLDER}/{name} is a symbolic link. Remove it.")
        if self._receipts:
            self._receipts.mkdir(parents=True, exist_ok=True)
            (self._receipts / _receipt(name, len(data))).touch()
        replace_without_links(self._resolved(name), data)
        return f"{FOLDER}/{name}"

    def resolve(self, stub_path: str) -> Path:
        """The file for an untrusted `tool-outputs/NAME`, or a bare NAME."""
        self._require_no_link()
        name = stub_path.removeprefix(f"{FOLDER}/")
        file = self.path / name
        if "/" in name or not name.isprintable() or os.path.islink(file):  # noqa: PTH114
            raise OutputError(f"{stub_path!r} is not a file in workspace/{FOLDER}/.")
        # Unlike Path's methods, these take a name that is too long for one that is missing.
        if not os.path.lexists(file):
            raise ExpiredOutputError(f"{name} has expired. Run its tool again to get the output.")
        if not file.is_file():
            raise OutputError(f"{stub_path!r} is not a regular file.")
        return self._resolved(name)

    def files(self) -> list[OutputFile]:
        """The outputs, newest first. Hidden files, such as a `.gitkeep`, are left out."""
        self._require_no_link()
        found, receipts = [], self._read_receipts()
        try:
            with os.scandir(self.path) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False) and not entry.name.startswith("."):
                        with suppress(FileNotFoundError):
                            status = entry.stat(follow_symlinks=False)
                            name, size = entry.name, status.st_size
                            ours = not self._receipts or _receipt(name, size) in receipts
                            found.append(OutputFile(name, size, status.st_mtime, ours))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise OutputError(f"Cannot list workspace/{FOLDER}/: {error.strerror}.") from error
        return sorted(found, key=lambda file: (file.modified, file.name), reverse=True)

    def collect(self, *, ttl_ms: int, max_bytes: int, keep: str) -> None:
        """Delete what has expired, then the oldest until the rest fits, but never path `keep`."""
        files, now = [file for file in self.files() if file.collectable], time.time()
        total = sum(file.size for file in files)
        for file in reversed(files):
            if file.path != keep and (total > max_bytes or file.collectable_at(ttl_ms) < now):
                with (
                    parent_folder(self._resolved(file.name)) as folder,
                    suppress(FileNotFoundError),
                ):
                    os.unlink(file.name, dir_fd=folder)
                if self._receipts:
                    (self._receipts / _receipt(file.name, file.size)).unlink(missing_ok=True)
                total -= file.size

    def _read_receipts(self) -> set[str]:
        folder = self._receipts
        return {path.name for path in folder.iterdir()} if folder and folder.is_dir() else set()

    def _resolved(self, name: str) -> Path:
        """An output's real path. The workspace itself may be a link, but nothing below it."""
        return self.path.parent.resolve() / FOLDER / name

    def _require_no_link(self) -> None:
        if self.path.is_symlink():
            raise OutputError(f"workspace/{FOLDER} is a symbolic link. Make it a plain folder.")
