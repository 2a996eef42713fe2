"""The app's env file, as far as the supervisor needs it: what to mask, and who set the mode."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from b4tui.core.app.description import AppDescription, value_at
from b4tui.core.app.description_secrets import masked
from b4tui.core.app.folder import App
from b4tui.core.app.summary import MODES
from b4tui.core.env.env_file import MODE_VARIABLE, readable_variables, secrets_in
from b4tui.core.text.secrets import Secrets


async def learn_secrets(secrets: Secrets, app: App, env_file: Path) -> None:
    secrets.add(await asyncio.to_thread(secrets_in, app, env_file))


async def fit_to_show(
    description: AppDescription,
    app: App,
    secrets: Secrets,
    environment: Mapping[str, str] = os.environ,
) -> AppDescription:
    """A child's description with secrets masked, and with the permission mode in force."""
    mode, source = await asyncio.to_thread(_mode_in_force, app, description, environment)
    return masked(replace(description, permissions_mode=mode, mode_source=source), secrets)


def _mode_in_force(
    app: App, description: AppDescription, environment: Mapping[str, str]
) -> tuple[str, str]:
    if "permissions" in description.stores:
        return description.permissions_mode, "permissions.store"
    if MODE_VARIABLE in environment:
        override, source = environment[MODE_VARIABLE], "environment"
    else:
        override = readable_variables(app, description.env_file).get(MODE_VARIABLE, "")
        source = os.path.relpath(description.env_file, app.root)
    if (override := override.strip() if app.traits.reports_mode else override) in MODES:
        return override, source
    if app.traits.reports_mode and not description.fault:
        mode = description.permissions_mode  # The app's code may have set the variable.
    else:
        mode = value_at(description.config, "permissions", "mode") or "interactive"
    default = mode == "interactive" and not value_at(description.config, "permissions", "mode")
    return str(mode), "default" if default else app.config_file.name
