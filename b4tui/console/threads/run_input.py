"""What the user typed, as the input of a run."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from b4tui.core.app.routes import Route, Segment
from b4tui.core.app.unknown_keys import CONTEXT_LACKS_KEY, INPUT_LACKS_KEY, name_unknown_keys
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject


def is_chat(route: Route) -> bool:
    """Whether the route takes plain text as a message.

    One that does not load counts, so that any text is told its fault, and not that it is no JSON.
    """
    return (
        route.kind == "agent" or bool(route.fault) or (route.graph is not None and route.graph.chat)
    )


def input_schema(route: Route) -> JsonObject:
    return (route.graph and route.graph.input_schema) or {}


def context_schema(route: Route) -> JsonObject:
    return (route.graph and route.graph.context_schema) or {}


def input_warning(route: Route, given: Any) -> str:
    """Names the keys that LangGraph would drop from the input without a word."""
    if route.kind != "graph" or not isinstance(given, dict):
        return ""
    keys = [key for key in given if key not in route.param_names]
    return _unknown_keys(INPUT_LACKS_KEY, keys, input_schema(route))


def context_warning(route: Route, context: JsonObject | None) -> str:
    return _unknown_keys(CONTEXT_LACKS_KEY, context or (), context_schema(route))


def _unknown_keys(opening: str, keys: Iterable[str], schema: JsonObject) -> str:
    is_open = "properties" not in schema or schema.get("additionalProperties")
    return "" if is_open else name_unknown_keys(opening, keys, schema["properties"])


def has_form(route: Route) -> bool:
    """Whether the route's schema says enough to make fields from."""
    schema = input_schema(route)
    return bool(schema.keys() & {"properties", "$ref"}) or schema.get("type", "object") != "object"


def takes_one_string(route: Route) -> bool:
    """Whether the route's input is a string, or an object whose only key is one."""
    return input_schema(route).get("type") == "string" or _string_key(route) is not None


def missing_segments(route: Route, parameters: Mapping[str, Any]) -> list[Segment]:
    return [
        segment
        for segment in route.dynamic_segments
        if segment.kind != "optional-catchall" and not parameters.get(segment.name)
    ]


def run_input(route: Route, parameters: Mapping[str, str], text: str) -> Any:
    """A run's input. `text` is a message for a chat, and JSON for any other route."""
    if route.kind == "agent" or (is_chat(route) and not _is_whole_input(route, text)):
        return with_parameters(route, {"messages": [{"role": "user", "content": text}]}, parameters)
    return with_parameters(route, _value(route, text), parameters)


def _is_whole_input(route: Route, text: str) -> bool:
    """Whether text for a chat graph is its input as JSON, rather than JSON to talk about."""
    with suppress(B4Error):
        if isinstance(value := parse_json(route, text), dict) and value:
            return "messages" in value or value.keys() <= _properties(route).keys()
    return False


def _value(route: Route, text: str) -> Any:
    """The text as JSON. A route that takes one string also takes that without quotes."""
    if input_schema(route).get("type") == "string":
        with suppress(B4Error):
            if isinstance(quoted := parse_json(route, text), str):
                return quoted
        return text
    if (name := _string_key(route)) is not None and text.strip()[:1] not in ("{", ""):
        return {name: text}
    return parse_json(route, text)


def _string_key(route: Route) -> str | None:
    match list(_properties(route).items()):
        case [(name, {"type": "string"})]:
            return name
    return None


def _properties(route: Route) -> JsonObject:
    return input_schema(route).get("properties") or {}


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
        example = json.dumps({next(iter(_properties(route)), "name"): "value"})
        raise B4Error(
            f"The input for {route.key} must be JSON, such as {example}: {error}."
        ) from error


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
