"""The commands that run a Node app's code, and the env file that each gets."""

from __future__ import annotations

import os
import re
from pathlib import Path

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.env.env_file import DEFAULT_ENV_FILE, env_path, env_text, read_node_env
from b4tui.supervisor.node.toolchain import find_node
from b4tui.supervisor.process.child import ChildCommand

_BRIDGE = Path(__file__).with_name("bridge.mjs")
_PRELOAD = Path(__file__).with_name("preload.mjs")
_ENV_KEY = re.compile(r"""^[^/\n]*\benv["']?\s*:\s*["']([^"'\n\0]+)["']""", re.MULTILINE)


def dev_command(
    app: App, b4: Path, port: int, env_file: Path | None, debug_port: int | None = None
) -> ChildCommand:
    """`b4 dev`, without the env file's values: once exported, they would beat later edits."""
    options = ["--env-file", str(env_path(app, env_file))] if env_file else []
    node_options = f"{os.environ.get('NODE_OPTIONS', '')} --import={_PRELOAD.as_uri()}"
    environment = os.environ | {
        "NODE_OPTIONS": node_options.lstrip(),
        "B4TUI_DEBUG_PORT": str(debug_port or ""),
    }
    return ChildCommand([str(b4), "dev", "--port", str(port), *options], app.root, environment)


def bridge_command(app: App, env_file: Path) -> ChildCommand:
    """The bridge's command, in the environment that B4 gives its server. Reads the disk."""
    environment = read_node_env(env_file) | os.environ
    return ChildCommand([str(find_node()), str(_BRIDGE)], app.root, environment)


def expected_env_file(app: App, option: Path | None) -> Path:
    """The env file, as far as it can be told without running the config. Reads the disk."""
    if option is not None:
        return env_path(app, option)
    written = _ENV_KEY.search(env_text(app.config_file))
    return env_path(app, written[1] if written else DEFAULT_ENV_FILE)


def configured_env_file(app: App, description: AppDescription) -> Path:
    name = description.config.get("env")
    return env_path(app, name if name and isinstance(name, str) else DEFAULT_ENV_FILE)
