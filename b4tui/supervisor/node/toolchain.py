"""Finding Node and the app's own `b4`. Every function blocks."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error

B4_NODE_FLOOR = 24
B4_BIN = Path("node_modules/.bin/b4")

_GET_NODE = f"Install Node {B4_NODE_FLOOR} or later (https://nodejs.org), and start b4tui again."
_VERSION_TIME_LIMIT_S = 10
_INSTALLERS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "package-lock.json": "npm",
}


class ToolchainError(B4Error):
    """Something that a Node app needs is not installed."""


def find_b4(app: App) -> Path:
    """The app's own CLI, once it is known to be runnable. The `b4` on PATH may be this program."""
    folders = (app.root, *app.root.parents)
    b4 = next((folder / B4_BIN for folder in folders if (folder / B4_BIN).is_file()), None)
    if b4 is None:
        raise ToolchainError(
            f"B4 is not installed for this app: there is no {B4_BIN} in its folder or above. "
            f"{install_advice(app)}"
        )
    if not os.access(b4, os.X_OK):
        raise ToolchainError(f"{b4} is not executable. {install_advice(app)}")
    node = find_node()
    version = node_version(node)
    if version[0] < B4_NODE_FLOOR:
        found = ".".join(map(str, version))
        raise ToolchainError(f"{node} is Node {found}, which is too old for B4. {_GET_NODE}")
    return b4


def find_node() -> Path:
    if node := shutil.which("node"):
        return Path(node).absolute()
    raise ToolchainError(f"This is a Node app, and there is no `node` on PATH. {_GET_NODE}")


def node_version(node: Path) -> tuple[int, ...]:
    try:
        answer = subprocess.run(
            [node, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_VERSION_TIME_LIMIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolchainError(f"Cannot run {node}: {error}. {_GET_NODE}") from error
    if match := re.search(r"^v(\d+)\.(\d+)\.(\d+)", answer.stdout, re.MULTILINE):
        return tuple(map(int, match.groups()))
    said = (answer.stderr or answer.stdout).strip() or "nothing"
    raise ToolchainError(f"`{node} --version` answered: {said}\n{_GET_NODE}")


def install_advice(app: App) -> str:
    """How to install the app's packages. In a monorepo, that is done beside the lock file."""
    for folder in (app.root, *app.root.parents):
        for lock_file, installer in _INSTALLERS.items():
            if (folder / lock_file).is_file():
                return f"Run `{installer} install` in {folder}."
    return f"Run `npm install` in {app.root}."
