"""Finding an app's own `b4 dev` among the user's processes. Every function blocks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from b4tui.core.app.folder import App, app_at_or_above
from b4tui.core.env.env_file import env_path
from b4tui.core.errors import B4Error

_CHILD_COMMAND = "__dev-child"


@dataclass(frozen=True)
class DevChild:
    """The process that serves. B4 replaces it at each save."""

    process: psutil.Process
    port: int
    started_s: float
    environment: dict[str, str]


@dataclass(frozen=True)
class RunningDev:
    process: psutil.Process
    env_file: Path | None
    """That of its `--env-file`."""

    def child(self) -> DevChild | None:
        with suppress(psutil.Error):
            for process in self.process.children():
                words = process.cmdline()
                if _CHILD_COMMAND in words and (port := _option(words, "--port")).isdecimal():
                    return DevChild(process, int(port), process.create_time(), process.environ())
        return None


def find_running_dev(app: App) -> RunningDev | None:
    """Raises `B4Error` for a child whose parent was killed, since it serves old code."""
    orphan = None
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, B4Error):
            if process.uids().real != os.getuid():
                continue
            words = process.cmdline()
            if _is_dev(words) and app_at_or_above(Path(process.cwd())) == app:
                env_file = _option(words, "--env-file")
                return RunningDev(process, env_path(app, env_file) if env_file else None)
            if _CHILD_COMMAND in words and Path(_option(words, "--app-root")) == app.root:
                orphan = process
    if orphan is not None:
        raise B4Error(
            f"Process {orphan.pid} still serves this app for a `b4 dev` that has gone, and will "
            f"never reload. End it with `kill {orphan.pid}`."
        )
    return None


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_dev(words: Sequence[str]) -> bool:
    """As npm links it, `node …/.bin/b4 dev`; through pnpm's shim, `node …/bin/b4.js dev`."""
    if "dev" not in words[2:] or not Path(words[0]).name.startswith("node"):
        return False
    script = Path(words[words.index("dev", 2) - 1])
    return script.stem == "b4" or script.match("cli/dist/index.js")


def _option(words: Sequence[str], name: str) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == name:
            return following
        if word.startswith(f"{name}="):
            return word.partition("=")[2]
    return ""
