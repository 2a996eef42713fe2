"""Reading a sandbox from outside: what has changed since its seed, and B4's inspection."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from b4tui.core.config.block import ConfigBlock
from b4tui.core.config.deployment import MIB
from b4tui.core.offloads.output_folder import FOLDER
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.sandboxes import FileChange, SandboxChanges
from b4tui.runtime.errors import RequestError
from b4tui.runtime.sandboxes.seeds import SeedOptions
from b4tui.sdk.sandbox import WORKSPACE, FileEntry, SandboxFiles, SeedFile

MAX_ADDED = 10_000

_NAME = r"(?:[^./\\\x00-\x1f\x7f]|\.[^./\\\x00-\x1f\x7f]|\.\.[^/\\\x00-\x1f\x7f])[^/\\\x00-\x1f\x7f]*"
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
_Text = Annotated[str, Field(min_length=1)]


def changes(files: SandboxFiles, seeded: Iterable[SeedFile], options: SeedOptions) -> JsonObject:
    """Compare the files with their seed, by content. Blocks, and follows no link."""
    found, known = [], set()
    for file in seeded:
        known.add(file.path)
        entry = _find(files, WORKSPACE / file.path)
        if entry is None or entry.kind == "folder":
            found.append(FileChange(file.path, "removed", size=len(file.content)))
        elif not _is_same(files, entry, file):
            found.append(_change(entry, added=False))
    for link in options.environment_links:
        known.add(link.path)
        entry = _find(files, WORKSPACE / link.path)
        if entry is None or entry.kind == "folder":
            found.append(FileChange(link.path, "removed", "link", target=link.target))
        elif entry.target != link.target:
            found.append(_change(entry, added=False))

    outputs = WORKSPACE / FOLDER
    skipped = [outputs, *([WORKSPACE / ".git"] if options.baseline else [])]
    added = list(islice(_new_in(files.walk(WORKSPACE, skipped), known), MAX_ADDED + 1))
    has_outputs = (folder := _find(files, outputs)) and folder.kind == "folder"
    saved = islice(_new_in(files.walk(outputs) if has_outputs else (), known), MAX_ADDED)
    listed = sorted([*found, *added[:MAX_ADDED]], key=lambda change: change.path)
    return asdict(SandboxChanges(listed, list(saved), truncated=len(added) > MAX_ADDED))


def _new_in(entries: Iterable[FileEntry], known: set[str]) -> Iterator[FileChange]:
    found = (_change(entry, added=True) for entry in entries if entry.kind != "folder")
    return (change for change in found if change.path not in known)


def _find(files: SandboxFiles, path: Path) -> FileEntry | None:
    try:
        return files.stat(path)
    except OSError:
        return None


def _is_same(files: SandboxFiles, entry: FileEntry, seeded: SeedFile) -> bool:
    if (entry.kind, entry.size, entry.executable) != ("file", len(seeded.content), seeded.executable):
        return False
    try:
        return files.read_file(entry.path, entry.size + 1) == seeded.content
    except OSError:
        return False


def _change(entry: FileEntry, *, added: bool) -> FileChange:
    assert entry.kind != "folder"
    path = entry.path.relative_to(WORKSPACE).as_posix()
    return FileChange(
        path,
        "added" if added else "changed",
        entry.kind,
        entry.size,
        entry.executable,
        entry.modified_ns / 1e9,
        entry.target,
    )


class Inspection(ConfigBlock):
    """The body of `workspace/inspect`."""

    root: str | None = Field(None, pattern=f"^{_NAME}(/{_NAME})*$", max_length=1024)
    exclude_root_directories: list[_Name] = Field([], max_length=64)
    ignore_prefixes: list[_Text] = Field([], max_length=64)
    expected_root_symlinks: dict[_Name, _Text] = Field({}, max_length=64)
    max_entries: int = Field(10_000, ge=0, le=10_000)
    max_file_bytes: int = Field(2 * MIB, ge=0, le=16 * MIB)
    max_total_bytes: int = Field(16 * MIB, ge=0, le=32 * MIB)

    def read(self, files: SandboxFiles) -> JsonObject:
        """Every file as text, or a refusal if one entry is anything else. Blocks."""
        root = self._find_root(files)
        excluded = [root / name for name in self.exclude_root_directories]
        folders = [entry for path in excluded if (entry := _find(files, path))]
        if wrong := next((entry for entry in folders if entry.kind != "folder"), None):
            raise _refused(f"{wrong.path.name} is excluded as a folder, and is not one")
        entries = list(islice(files.walk(root, excluded), self.max_entries + 1))
        if len(entries) + len(folders) > self.max_entries:
            raise _refused(f"There are over {self.max_entries} entries")
        texts, links, total = {}, {}, 0
        for entry in entries:
            path = entry.path.relative_to(root).as_posix()
            if entry.kind == "link" and self.expected_root_symlinks.get(path) == entry.target:
                links[path] = entry.target
            elif entry.kind != "folder":
                text = self._text(files, entry, path, self.max_total_bytes - total)
                total += entry.size
                if not path.startswith(tuple(self.ignore_prefixes)):
                    texts[path] = text
        if missing := sorted(self.expected_root_symlinks.keys() - links.keys()):
            raise _refused(f"{missing[0]} is not the symbolic link that was expected")
        count = len(entries) + len(folders)
        return {"files": texts, "symlinks": links, "totalBytes": total, "entries": count}

    def _find_root(self, files: SandboxFiles) -> Path:
        path = WORKSPACE
        for name in self.root.split("/") if self.root else ():
            entry = _find(files, path := path / name)
            if entry is None or entry.kind != "folder":
                kind = "absent" if entry is None else "not_directory"
                message = f"The workspace has no folder {self.root}"
                raise RequestError(422, message, "workspace_root_missing", root=self.root, kind=kind)
        return path

    def _text(self, files: SandboxFiles, entry: FileEntry, path: str, room: int) -> str:
        if entry.kind != "file" or entry.executable:
            raise _refused(f"{path} is executable, a link or a special file")
        if entry.size > min(self.max_file_bytes, room):
            raise _refused(f"{path} exceeds maxFileBytes or maxTotalBytes")
        try:
            data = files.read_file(entry.path, entry.size + 1)
        except FileNotFoundError:
            data = None
        if data is None or len(data) != entry.size:
            raise RequestError(409, f"{path} changed while it was read", "workspace_changed")
        try:
            if b"\0" not in data:
                return data.decode()
        except UnicodeDecodeError:
            pass
        raise _refused(f"{path} is not UTF-8 text")


def _refused(message: str) -> RequestError:
    return RequestError(422, message, "workspace_inspection_refused")
