"""Making an app's description fit to show: its secrets masked, and its permission mode known."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from b4tui.core.app.description import AppDescription, value_at
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route
from b4tui.core.app.summary import MODES
from b4tui.core.env.env_file import MODE_VARIABLE, readable_variables, secrets_in
from b4tui.core.text.secrets import MASK, Secrets, secret_values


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
    return _masked(replace(description, permissions_mode=mode, mode_source=source), secrets)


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


def _masked(description: AppDescription, secrets: Secrets) -> AppDescription:
    """Mask a description. A config is code and can embed secrets, so those join `secrets`."""
    secrets.add(dict(_secrets_in(description.config)))
    config = _mask(description.config, secrets)
    if isinstance(variables := value_at(config, "sandbox", "env"), dict):
        config["sandbox"]["env"] = dict.fromkeys(variables, MASK)
    fault = description.fault
    return replace(
        description,
        config=config,
        routes=tuple(_mask_route(route, secrets) for route in description.routes),
        fault=fault and replace(fault, message=secrets.mask(fault.message)),
    )


def _mask_route(route: Route, secrets: Secrets) -> Route:
    """Mask a route but for its names: a password such as `postgres` must not unname it."""
    return replace(
        route,
        description=secrets.mask(route.description),
        fault=secrets.mask(route.fault),
        system_prompt=secrets.mask(route.system_prompt),
        recipe=route.recipe
        and replace(route.recipe, route_prompt=secrets.mask(route.system_prompt)),
        suggestions=tuple(map(secrets.mask, route.suggestions)),
        tools=tuple(replace(t, description=secrets.mask(t.description)) for t in route.tools),
    )


def _secrets_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield from secret_values({key: value}).items()
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, key)


def _mask(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, str):
        return secrets.mask(value)
    if isinstance(value, dict):
        return {key: _mask(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask(item, secrets) for item in value]
    return value
