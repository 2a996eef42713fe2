"""The code that an app takes from beyond its root, such as a monorepo's other packages."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from b4tui.core.app.folder import App, package_manifest
from b4tui.supervisor.watch.sources import SourceSnapshot

# Of linked packages. Each is looked at again after every save.
MAX_LINKED_FILES = 5_000


def outside_sources(app: App, imported: Iterable[str]) -> set[Path]:
    """Reads the disk. Imports do not tell all, since reading an app runs only a part of it."""
    files = {Path(name) for name in imported}
    if app.kind == "node":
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
