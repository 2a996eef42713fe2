"""Finding an app, and where its files are."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from b4tui.core.errors import B4Error, StoreError

PYTHON_CONFIG = "b4.config.py"
NODE_CONFIG = "b4.config.ts"

AppKind = Literal["python", "node"]


class NoAppError(B4Error):
    """Neither a folder nor its ancestors hold an app."""


@dataclass(frozen=True)
class App:
    """A B4 app on disk. `root` is absolute, with symlinks resolved."""

    root: Path
    kind: AppKind = "python"

    @property
    def name(self) -> str:
        return self.root.name or "app"

    @property
    def config_file(self) -> Path:
        return self.root / (NODE_CONFIG if self.kind == "node" else PYTHON_CONFIG)

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def state_dir(self) -> Path:
        return self.root / ".b4"

    @property
    def console_dir(self) -> Path:
        """The only place in the app where the console keeps files of its own."""
        return self.state_dir / "tui"

    def make_state_dirs(self) -> None:
        """Create `.b4/` and `.b4/tui/`, hidden from git without touching a tracked file."""
        try:
            self.state_dir.mkdir(exist_ok=True)
            self.console_dir.mkdir(mode=0o700, exist_ok=True)
            ignore_file = self.state_dir / ".gitignore"
            if not ignore_file.exists():
                ignore_file.write_text("*\n")
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self.state_dir}: {error.strerror}. "
                "Check the folder's permissions and the free disk space."
            ) from error


def find_app(start: Path) -> App:
    """The nearest app at or above `start`."""
    start = start.resolve()
    if not start.is_dir():
        raise B4Error(f"{start} is not a folder. Check the path given to --cwd.")
    folders = (start, *start.parents)
    for folder in folders:
        if app := _app_in(folder):
            return app
    for folder in folders:
        if (folder / NODE_CONFIG).is_file():
            raise NoAppError(
                f"{folder} has a {NODE_CONFIG} but no package.json, and B4 needs both. "
                'Add one that holds {"type": "module"}.'
            )
    raise NoAppError(
        f"No B4 app here: looked for {PYTHON_CONFIG} or {NODE_CONFIG} in {start} "
        "and the folders above it.\n"
        "Try the sample app with `b4tui demo`, or start your own with `b4tui init DIR`."
    )


def _app_in(folder: Path) -> App | None:
    python = (folder / PYTHON_CONFIG).is_file()
    node = (folder / NODE_CONFIG).is_file() and (folder / "package.json").is_file()
    if python and node:
        raise B4Error(
            f"{folder} has both {PYTHON_CONFIG} and {NODE_CONFIG}, so it could run either way. "
            "Rename the one that you do not want."
        )
    if node:
        return App(folder, "node")
    return App(folder) if python else None
