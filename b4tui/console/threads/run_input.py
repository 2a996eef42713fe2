"""What the user typed, as the input of a run."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from b4tui.core.app.routes import Route, Segment
from b4tui.core.errors import B4Error


def missing_segments(route: Route, parameters: Mapping[str, Any]) -> list[Segment]:
    return [
        segment
        for segment in route.dynamic_segments
        if segment.kind != "optional-catchall" and not parameters.get(segment.name)
    ]


def run_input(route: Route, parameters: Mapping[str, str], text: str) -> Any:
    """A run's input. `text` is a message for an agent, and JSON for any other route."""
    if route.kind == "agent":
        return with_parameters(route, {"messages": [{"role": "user", "content": text}]}, parameters)
    return with_parameters(route, parse_json(route, text), parameters)


def with_parameters(route: Route, value: Any, parameters: Mapping[str, str]) -> Any:
    """The input with the route's parameters. A catch-all's `a/b` becomes a list of its parts."""
    if not isinstance(value, dict):
        return value
    lists = {
        segment.name: [part for part in parameters[segment.name].split("/") if part]
        for segment in route.dynamic_segments
        if segment.kind != "dynamic" and segment.name in parameters
    }
    return {**parameters, **lists, **value}


def parse_json(route: Route, text: str | bytes) -> Any:
    try:
        return json.loads(text.strip() or "{}", parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise B4Error(
            f'The input for {route.key} must be JSON, such as {{"name": "value"}}: {error}.'
        ) from error


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
