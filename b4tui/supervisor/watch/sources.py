"""Which files are an app's code, inside its root and beyond, and a snapshot of them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from b4tui.core.app.folder import LANGGRAPH_CONFIG, App, package_manifest
from b4tui.core.app.traits import AppKind

# For each folder at the top of the app. A larger tree is data, and would use up the watches.
MAX_FOLDERS = 2_000

_ENDINGS = {
    "python": (".py",),
    "langgraph": (".py",),
    "node": (".ts", ".tsx", ".mts", ".cts", ".js", ".mjs", ".cjs", ".json"),
}
_READ_AT_LOAD = {"python": ("SKILL.md", "plan.md"), "langgraph": (LANGGRAPH_CONFIG,)}
_IGNORED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
# An environment or a cache holds one of these, whatever the folder is called.
_IGNORED_IF_PRESENT = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
# The most files to watch in linked packages. Each is looked at again after every save.
MAX_LINKED_FILES = 5_000


class FileStamp(NamedTuple):
    modified_ns: int
    size: int
    inode: int


def is_source(name: str, kind: AppKind) -> bool:
    """Whether a name is code. An editor's own files start with a dot or change the ending."""
    if name.endswith(".eval.py"):  # The runtime never loads one.
        return False
    return name in _READ_AT_LOAD.get(kind, ()) or (
        name.endswith(_ENDINGS[kind]) and not name.startswith(".") and name != "package-lock.json"
    )


def is_source_folder(root: Path, folder: Path) -> bool:
    name = folder.name
    ignored = name.startswith(".") or name in _IGNORED_FOLDERS or folder == root / "workspace"
    # The watching library cannot take a name that is not text.
    return not ignored and not any("\ud800" <= character <= "\udfff" for character in name)


@dataclass
class SourceSnapshot:
    kind: AppKind
    files: dict[Path, FileStamp] = field(default_factory=dict)
    # Watching these, each without its subfolders, notices every change to `files`.
    folders: set[Path] = field(default_factory=set)
    # The files that count whatever they are called, and the targets of links.
    named: set[Path] = field(default_factory=set)
    too_large: set[Path] = field(default_factory=set)

    @classmethod
    def take(cls, root: Path, named: Iterable[Path], kind: AppKind) -> SourceSnapshot:
        snapshot = cls(kind)
        for top in snapshot._read_folder(root, root):
            queue = [top]
            for count, folder in enumerate(queue):
                if count == MAX_FOLDERS:
                    snapshot.too_large.add(top)
                    break
                queue += snapshot._read_folder(root, folder)
        for file in named:
            snapshot._add_named(file)
        return snapshot

    def changed_since(self, earlier: SourceSnapshot) -> set[Path]:
        return {file for file, _ in self.files.items() ^ earlier.files.items()}

    def _read_folder(self, root: Path, folder: Path) -> list[Path]:
        """Add a folder and its code, and return the subfolders to read."""
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return []
        if folder != root and any(entry.name in _IGNORED_IF_PRESENT for entry in entries):
            return []
        self.folders.add(folder)
        subfolders = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(Path(entry))
            elif is_source(entry.name, self.kind):
                (self._add_named if entry.is_symlink() else self._add)(Path(entry))
        return sorted(path for path in subfolders if is_source_folder(root, path))

    def _add_named(self, file: Path) -> None:
        self._add(file)
        for path in (file, Path(os.path.realpath(file))):
            self.named.add(path)
            self.folders.add(next(folder for folder in path.parents if os.path.isdir(folder)))  # noqa: PTH112

    def _add(self, file: Path) -> None:
        with suppress(OSError):
            status = file.stat()
            self.files[file] = FileStamp(status.st_mtime_ns, status.st_size, status.st_ino)


def outside_sources(app: App, imported: Iterable[str]) -> set[Path]:
    """The code beyond the app's root: its imports, and linked packages, which may load later."""
    files = {Path(name) for name in imported}
    if app.traits.run_by_b4:
        snapshots = (
            SourceSnapshot.take(folder, (), "node") for folder in _linked_packages(app.root)
        )
        files.update(islice((file for each in snapshots for file in each.files), MAX_LINKED_FILES))
    return {file for file in files if not file.is_relative_to(app.root) and not file.is_dir()}


def _linked_packages(root: Path) -> list[Path]:
    """The dependencies, and theirs, that `node_modules` links to in place of holding a copy."""
    packages = [root]
    for package in packages:
        names = package_manifest(package).get("dependencies")
        for name in names if isinstance(names, dict) else ():
            places = (folder / "node_modules" / name for folder in (package, *package.parents))
            found = next((place.resolve() for place in places if place.is_dir()), None)
            if found and "node_modules" not in found.parts and found not in packages:
                packages.append(found)
    return packages[1:]
