"""Taking the secrets out of an app's description. A config is code, so it can embed them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from b4tui.core.app.description import AppDescription, value_at
from b4tui.core.app.routes import Route
from b4tui.core.text.secrets import MASK, Secrets, secret_values


def masked(description: AppDescription, secrets: Secrets) -> AppDescription:
    """The description with its secrets masked. Those in the config are added to `secrets`."""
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
