"""Loading an app to be deployed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from b4tui.core.app.folder import find_app
from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import LoadedApp, load_app
from b4tui.runtime.loading.config_file import env_file_in_source
from b4tui.runtime.models import openai_chat  # noqa: F401 - so that no first reply waits for it


def load_deployed(root: Path) -> LoadedApp:
    app = find_app(root)
    if app.traits.run_by_b4:
        raise AppError(f"{app.root} is a Node app, which only B4 can serve. Use `b4 start`.")
    try:
        return load_app(replace(app, deployed=True))
    except AppError as error:
        env_file = env_file_in_source(app)
        if env_file == app.config_file or not env_file.is_file():
            raise
        # A missing key is the usual reason why an app loads under `dev` and not here.
        note = f"A deployed app does not read {env_file.name}. Export its variables first."
        raise AppError(f"{error.message}\n{note}", error.file, error.line) from error
