"""Finding an app, and where its files are."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from b4tui.core.app.traits import TRAITS, AppKind, Traits
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.text.quantities import count

PYTHON_CONFIG = TRAITS["python"].config_name
NODE_CONFIG = TRAITS["node"].config_name
LANGGRAPH_CONFIG = TRAITS["langgraph"].config_name

# Limits of the search below a folder, which may be a home folder.
SEARCH_DEPTH = 4
SEARCH_FOLDERS = 5_000
MAX_LISTED_APPS = 20


class NoAppError(B4Error):
    """Neither a folder nor its ancestors hold an app."""

    def __init__(self, message: str, below: Sequence[App] = ()) -> None:
        super().__init__(message)
        self.below = below
        """The apps in its subfolders, as at a monorepo's root."""


@dataclass(frozen=True)
class App:
    """An app on disk. `root` is absolute, with symlinks resolved."""

    root: Path
    kind: AppKind = "python"
    deployed: bool = False
    """Served away from the console: its env file is not read, and the debugger is off."""

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]

    @property
    def name(self) -> str:
        return self.root.name or "app"

    def read_title(self) -> str:
        """Its package's name, since a monorepo's folders are often named alike. Reads the disk."""
        name = package_manifest(self.root).get("name") if self.traits.run_by_b4 else None
        return name if name and isinstance(name, str) else self.name

    def has_users(self) -> bool:
        """Whether it has a `src/auth.py`, which a LangGraph project does not use. Blocks."""
        return not self.traits.lists_graphs and (self.root / "src/auth.py").exists()

    @property
    def config_file(self) -> Path:
        return self.root / self.traits.config_name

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
    """The nearest app at or above `start`. If there is none, the error offers those below it."""
    if app := app_at_or_above(start):
        return app
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / NODE_CONFIG).is_file():
            raise NoAppError(
                f"{folder} has a {NODE_CONFIG} but no package.json, and B4 needs both. "
                'Add one that holds {"type": "module"}.'
            )
    if below := _apps_below(start):
        listed = below[:MAX_LISTED_APPS]
        options = [f"--cwd {shlex.quote(os.path.relpath(app.root))}" for app in listed]
        width = max(map(len, options))
        titles = (app.read_title() for app in listed)
        rows = [
            f"  {option:{width}}  {title}" for option, title in zip(options, titles, strict=True)
        ]
        if more := len(below) - len(listed):
            rows.append(f"  … and {more:,} more. Go to a folder nearer to yours.")
        heading = f"{start} is not a B4 app, but has {count(len(below), 'app')} below it. Add:"
        raise NoAppError("\n".join([heading, *rows]), below)
    raise NoAppError(
        f"No B4 app here: looked for {PYTHON_CONFIG}, {NODE_CONFIG} or {LANGGRAPH_CONFIG} in "
        f"{start} and the folders above it.\n"
        "Try the sample app with `b4tui demo`, or start your own with `b4tui init DIR`."
    )


def app_at_or_above(start: Path) -> App | None:
    start = start.resolve()
    if not start.is_dir():
        raise B4Error(f"{start} is not a folder. Check the path given to --cwd.")
    app = next(filter(None, map(_app_in, (start, *start.parents))), None)
    for folder in (app.root, *app.root.parents) if app else ():
        if folder.name == "workspace" and (outer := _app_in(folder.parent)):
            raise B4Error(
                f"The app found from {start} lies in the workspace of {outer.root}, whose "
                f"agent may have written it. Use --cwd {shlex.quote(str(outer.root))} for that "
                "app, or read this one and move it out."
            )
    return app


def package_manifest(folder: Path) -> dict[str, Any]:
    """Its `package.json`, or nothing if that cannot be read, which B4 reports itself."""
    try:
        return dict(json.loads((folder / "package.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def _apps_below(start: Path) -> list[App]:
    apps, queue = [], [start]
    for folder in queue:
        with suppress(OSError, B4Error):
            if app := _app_in(folder):
                apps.append(app)
            elif len(folder.parts) - len(start.parts) < SEARCH_DEPTH:
                with os.scandir(folder) as entries:
                    found = sorted(Path(entry) for entry in entries if _may_hold_apps(entry))
                queue += found[: SEARCH_FOLDERS - len(queue)]
    return sorted(apps, key=lambda app: app.root)


def _may_hold_apps(entry: os.DirEntry[str]) -> bool:
    hidden = entry.name.startswith(".") or entry.name == "node_modules"
    return not hidden and entry.is_dir(follow_symlinks=False)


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
    if python:
        return App(folder)
    is_project = (folder / LANGGRAPH_CONFIG).is_file() and not (folder / NODE_CONFIG).is_file()
    return App(folder, "langgraph") if is_project else None
