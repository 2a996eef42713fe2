"""The last good summary of an app, cached on disk with a stamp that shows if it is current."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.app.summary import AppSummary
from b4tui.core.errors import StoreError
from b4tui.core.storage.files import file_version, replace_file

FORMAT = 1

# A config may open a file beside it, which no import shows. A lock file stands for the packages.
_BESIDE_THE_CONFIG = (".json", ".yaml", ".yml", ".toml", ".lock")
# These differ from one terminal to the next, and say nothing to a config.
_TERMINAL_VARIABLES = (
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "COLORTERM", "WINDOWID", "STY"),
    *("TERM", "TMUX", "SSH_", "ITERM_", "KITTY_", "WEZTERM_", "VSCODE_", "GNOME_TERMINAL_"),
)
# A file's time comes from a clock that lags by a tick.
_TICK_NS = 10_000_000
_CHANGED_MEANWHILE = [-1]


@dataclass(frozen=True)
class Stamp:
    """The state of what an evaluation depends on."""

    files: dict[str, list[int]]
    environment: str

    @classmethod
    def take(cls, app: App, sources: Iterable[str], read_at_ns: int) -> Stamp:
        """Stamp the sources. One saved after `read_at_ns` may be newer, so it never matches."""
        paths = {str(app.config_file), *sources, *_beside_the_config(app)}
        files = {path: list(file_version(path)) for path in paths}
        for path, version in files.items():
            if version and read_at_ns - _TICK_NS <= version[0] <= time.time_ns():
                files[path] = _CHANGED_MEANWHILE
        return cls(files, environment_digest())

    def files_unchanged(self) -> bool:
        return all(list(file_version(path)) == version for path, version in self.files.items())


@dataclass(frozen=True)
class CachedSummary:
    """A summary, with how and when it was read."""

    summary: AppSummary
    stamp: Stamp
    env_option: str | None
    """The `--env-file` that it was read with."""
    env_file: str
    pid: int
    """The process that read it."""

    @classmethod
    def load(cls, app: App) -> CachedSummary | None:
        try:
            data = json.loads(_file(app).read_bytes())
            if data["format"] != FORMAT:
                return None
            summary, stamp = AppSummary.from_json(data["reading"]), Stamp(**data["stamp"])
            # A copy of the app has the same file, which speaks of the original.
            ours = str(app.config_file) in stamp.files
            return (
                cls(summary, stamp, data["env_option"], data["env_file"], data["pid"])
                if ours
                else None
            )
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def save(self, app: App) -> None:
        """Write the cache. In a read-only app this fails, and each command evaluates anew."""
        data = {**vars(self), "stamp": vars(self.stamp)}
        data["reading"] = data.pop("summary").to_json()
        with suppress(OSError, StoreError):
            app.make_state_dirs()
            replace_file(_file(app), json.dumps({"format": FORMAT, **data}).encode())


def environment_digest() -> str:
    """One digest of all variables, since any may matter to a config and none may leak."""
    variables = sorted(
        item for item in os.environ.items() if not item[0].startswith(_TERMINAL_VARIABLES)
    )
    return hashlib.sha256(json.dumps(variables).encode()).hexdigest()


def _file(app: App) -> Path:
    return app.console_dir / "reading.json"


def _beside_the_config(app: App) -> list[str]:
    return [str(path) for path in app.root.glob("*") if path.name.endswith(_BESIDE_THE_CONFIG)]
