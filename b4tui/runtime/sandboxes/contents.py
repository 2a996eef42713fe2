"""Reading a sandbox from outside: what has changed since its seed, and B4's inspection."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from b4tui.core.config import ConfigError
from b4tui.core.config.block import ConfigBlock
from b4tui.core.config.deployment import MIB
from b4tui.core.config.parse import parse_block
from b4tui.core.offloads.output_folder import FOLDER
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.quantities import size
from b4tui.protocol.sandboxes import FileChange, SandboxChanges
from b4tui.runtime.errors import RequestError
from b4tui.runtime.sandboxes.records import SandboxRecord, SandboxRecords
from b4tui.sdk.sandbox import WORKSPACE, FileEntry, SandboxFiles, SeedFile

MAX_ADDED = 10_000
MAX_SERVED_BYTES = 64 * MIB

_CHARACTER = r"[^/\\\x00-\x1f\x7f]"
_NOT_A_DOT = r"[^./\\\x00-\x1f\x7f]"
_NAME = rf"(?:\.?{_NOT_A_DOT}|\.\.{_CHARACTER}){_CHARACTER}*"
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
_Text = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class SandboxContents:
    """A thread's files beside its seed. Every call blocks, and starts no process."""

    record: SandboxRecord
    records: SandboxRecords
    files: SandboxFiles

    def changes(self) -> SandboxChanges:
        """Compare the files with their seed, by content. No link is followed."""
        try:
            return self._compare()
        except OSError as error:
            raise RequestError(422, _cannot_read(error), "file_not_readable") from None

    def _compare(self) -> SandboxChanges:
        seeded = {file.path: file for file in self.records.files(self.record.digest)}
        links = {link.path: link.target for link in self.record.options.environment_links}
        known = {*seeded, *links}
        found = []
        for path in known:
            entry, file = _find(self.files, WORKSPACE / path), seeded.get(path)
            if entry is None or entry.kind == "folder":
                found.append(
                    FileChange(path, "removed", size=len(file.content))
                    if file
                    else FileChange(path, "removed", "link", target=links[path])
                )
            elif not (_is_same(self.files, entry, file) if file else entry.target == links[path]):
                found.append(_change(entry, added=False))

        outputs = _find(self.files, WORKSPACE / FOLDER)
        apart = [outputs.path] if outputs and outputs.kind == "folder" else []
        saved = _new_in((entry for top in apart for entry in self.files.walk(top)), known)
        skipped = [*apart, *([WORKSPACE / ".git"] if self.record.options.baseline else [])]
        added = list(islice(_new_in(self.files.walk(WORKSPACE, skipped), known), MAX_ADDED + 1))
        listed = sorted([*found, *added[:MAX_ADDED]], key=lambda change: change.path)
        return SandboxChanges(listed, list(islice(saved, MAX_ADDED)), len(added) > MAX_ADDED)

    def present(self, path: str) -> bytes:
        """A file as a tool would read it: through links, but never out of the workspace."""
        try:
            file = self.files.real_path(WORKSPACE / path)
            if self.files.stat(file).size <= MAX_SERVED_BYTES:
                data = self.files.read_file(file, MAX_SERVED_BYTES + 1)
                if len(data) <= MAX_SERVED_BYTES:
                    return data
        except FileNotFoundError:
            raise RequestError(404, f"The sandbox has no {path}", "file_not_found") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise RequestError(422, f"Cannot read {path}: {cause}", "file_not_readable") from None
        raise RequestError(422, f"{path} is over {size(MAX_SERVED_BYTES)}", "file_too_large")

    def seeded(self, path: str) -> bytes:
        name = os.path.relpath(WORKSPACE / path, WORKSPACE)
        if (content := self.records.content(self.record.digest, name)) is None:
            raise RequestError(404, f"The sandbox was not seeded with {path}", "file_not_found")
        return content

    def inspect(self, wanted: Inspection) -> JsonObject:
        """The answer of `workspace/inspect`."""
        record = self.record
        intent = dump_json([record.key, record.digest, record.options.model_dump()])
        return {
            "threadId": record.thread_id,
            "sourceDigest": record.digest,
            "intentDigest": hashlib.sha256(intent.encode()).hexdigest(),
            **({"root": wanted.root} if wanted.root else {}),
            "inspection": wanted.read(self.files),
        }


class Inspection(ConfigBlock):
    """The body of `workspace/inspect`."""

    root: str | None = Field(default=None, pattern=f"^{_NAME}(/{_NAME})*$", max_length=1024)
    exclude_root_directories: list[_Name] = Field(default=[], max_length=64)
    ignore_prefixes: list[_Text] = Field(default=[], max_length=64)
    expected_root_symlinks: dict[_Name, _Text] = Field(default={}, max_length=64)
    max_entries: int = Field(default=10_000, ge=0, le=10_000)
    max_file_bytes: int = Field(default=2 * MIB, ge=0, le=16 * MIB)
    max_total_bytes: int = Field(default=16 * MIB, ge=0, le=32 * MIB)

    @classmethod
    def parse(cls, given: object) -> Inspection:
        try:
            return parse_block(cls, given)
        except ConfigError as error:
            raise RequestError(400, str(error), "invalid_request") from None

    def read(self, files: SandboxFiles) -> JsonObject:
        """Every file as text, or a refusal if one entry is anything else. Blocks."""
        try:
            return self._read(files)
        except OSError as error:
            raise _refused(_cannot_read(error)) from None

    def _read(self, files: SandboxFiles) -> JsonObject:
        root = self._find_root(files)
        excluded = [root / name for name in self.exclude_root_directories]
        folders = [entry for path in excluded if (entry := _find(files, path))]
        if wrong := next((entry for entry in folders if entry.kind != "folder"), None):
            raise _refused(f"{wrong.path.name} is excluded as a folder, and is not one")
        entries = list(islice(files.walk(root, excluded), self.max_entries + 1))
        if len(entries) + len(folders) > self.max_entries:
            raise _refused(f"There are over {self.max_entries} entries")
        # A walk passes over what it may not open, and this read must be whole.
        found = {entry.path for entry in (*entries, *folders)}
        for folder in (root, *(entry.path for entry in entries if entry.kind == "folder")):
            if any(folder / name not in found for name in files.list_dir(folder)):
                raise _refused(f"{folder} cannot be read whole")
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
                raise RequestError(
                    422, message, "workspace_root_missing", root=self.root, kind=kind
                )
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


def _new_in(entries: Iterable[FileEntry], known: set[str]) -> Iterator[FileChange]:
    found = (_change(entry, added=True) for entry in entries if entry.kind != "folder")
    return (change for change in found if change.path not in known)


def _find(files: SandboxFiles, path: Path) -> FileEntry | None:
    try:
        return files.stat(path)
    except OSError:
        return None


def _is_same(files: SandboxFiles, entry: FileEntry, seeded: SeedFile) -> bool:
    if (entry.kind, entry.size, entry.executable) != (
        "file",
        len(seeded.content),
        seeded.executable,
    ):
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


def _cannot_read(error: OSError) -> str:
    return f"Cannot read {error.filename or WORKSPACE}: {error.strerror or error}"


def _refused(message: str) -> RequestError:
    return RequestError(422, message, "workspace_inspection_refused")
