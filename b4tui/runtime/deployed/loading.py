"""Loading an app to be deployed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from b4tui.core.app.folder import find_app
from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import LoadedApp, load_app
from b4tui.runtime.models import openai_chat  # noqa: F401 - so that no first reply waits for it


def load_deployed(root: Path) -> LoadedApp:
    app = find_app(root)
    if app.traits.run_by_b4:
        raise AppError(f"{app.root} is a Node app, which only B4 can serve. Use `b4 start`.")
    return load_app(replace(app, deployed=True))
