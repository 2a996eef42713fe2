"""Protected paths: those through which an agent could read secrets or change its own rules."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.permissions.path_comparison import (
    fold_case,
    is_linked_into,
    is_within,
    real_path,
    walk,
)

_CODE = "the app's code"
_GIT = "a git repository's own folder"
# The app's root is on the import path, so Python may load any of these from under it.
_CODE_SUFFIXES = (".py", ".pyc", ".pth", ".so")


@dataclass(frozen=True)
class ProtectedPath:
    path: Path
    label: str
    """What it is, such as "the env file"."""


@dataclass(frozen=True)
class ProtectedPaths:
    """The paths closed to writing; the env file and `.b4/` to reading too. Every call blocks."""

    app: App
    env_file: Path
    app_dir: str = "src/app"

    def find(self, path: Path, *, writing: bool) -> ProtectedPath | None:
        """The protected path that `path` is, lies under, or links to."""
        path = real_path(path)
        for place in self.places(writing=writing):
            if is_within(path, place.path):
                return place
        for place in self.places(writing=False):
            if is_linked_into(path, place.path):
                return place
        return self._find_by_name(path) if writing else None

    def overlapping(self, folder: Path, *, writing: bool) -> ProtectedPath | None:
        """A protected path that a command would reach if it were granted all of `folder`."""
        folder = real_path(folder)
        for place in self.places(writing=writing):
            if is_within(real_path(place.path), folder):
                return place
        if (found := self.find(folder, writing=writing)) or not writing:
            return found
        if is_within(folder, self.app.workspace):
            return None
        suspects = (Path(entry) for entry in walk(folder) if _is_suspect(entry.name))
        return next(filter(None, map(self._find_by_name, suspects)), None)

    def places(self, *, writing: bool) -> list[ProtectedPath]:
        """The protected paths with a fixed place. `.git/` and loose code are known by name."""
        root = self.app.root
        places = [
            ProtectedPath(self.app.state_dir, "the app's state, with its rules and threads"),
            # A virtualenv is often named `.env` too, and holds no secret.
            *(
                ProtectedPath(file, "the env file")
                for file in dict.fromkeys((self.env_file, root / ".env"))
                if writing or not file.is_dir()
            ),
        ]
        if writing:
            code = dict.fromkeys(("src", self.app_dir, ".venv", "venv"))
            places.append(ProtectedPath(self.app.config_file, "the app's config"))
            places += [ProtectedPath(root / name, _CODE) for name in code if root / name != root]
            if sys.prefix != sys.base_prefix:  # It may lie anywhere, such as at a monorepo's root.
                places.append(ProtectedPath(Path(sys.prefix), "the app's virtual environment"))
        return places

    def _find_by_name(self, path: Path) -> ProtectedPath | None:
        if is_within(path, self.app.workspace):
            return None
        for part in (path, *path.parents):
            if fold_case(part.name) == ".git":
                return ProtectedPath(part, _GIT)
        if fold_case(path.suffix) in _CODE_SUFFIXES and is_within(path, self.app.root):
            return ProtectedPath(path, _CODE)
        return None


def _is_suspect(name: str) -> bool:
    return name.lower().endswith((".git", *_CODE_SUFFIXES))
