"""Loading an app: its env file, config, routes and tools. Does not import LangChain."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app import App
from b4tui.core.config import Config, ConfigError, permissions_mode
from b4tui.core.errors import AppError
from b4tui.core.permissions.file import RuleFile
from b4tui.core.permissions.rules import Mode, Policy, RuleSet
from b4tui.runtime.config_file import config_fault, evaluate_config
from b4tui.runtime.discovery import LoadedRoute, discover_routes
from b4tui.runtime.unserved import refuse_files


@dataclass(frozen=True)
class LoadedApp:
    app: App
    config: Config
    env_file: Path
    permissions_mode: Mode
    routes: tuple[LoadedRoute, ...]

    def policy(self) -> Policy:
        """The rules as they stand now. Reads the saved ones, in the one mode that uses them."""
        saved = RuleFile(self.app).read() if self.permissions_mode == "interactive" else RuleSet()
        return Policy(self.permissions_mode, self.config.permissions.rules, saved)


def load_app(app: App, env_file: Path | None = None) -> LoadedApp:
    """Run the app's code in this process. Any fault in the app is an `AppError`."""
    evaluated = evaluate_config(app, env_file)
    config = evaluated.config
    mode = permissions_mode(config, os.environ)
    refuse_files("app", app.root, app.root)
    try:
        routes = discover_routes(evaluated.importer, _app_dir(app, config))
    except OSError as error:
        file = os.path.relpath(error.filename, app.root)
        raise AppError(f"Cannot read this: {error.strerror}.", file) from error
    return LoadedApp(app, config, evaluated.env_file, mode, tuple(routes))


def _app_dir(app: App, config: Config) -> Path:
    folder = (app.root / config.app_dir).resolve()
    if not folder.is_relative_to(app.root):
        problem = "must be a folder inside the app."
    elif not folder.is_dir():
        problem = f"there is no folder {config.app_dir}. Create {config.app_dir}/chat/index.py."
    else:
        return folder
    raise config_fault(app, ConfigError(("appDir",), problem))
