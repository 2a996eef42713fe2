"""Describing a graph or a chain: what it takes, and its nodes and edges."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated, Any, NotRequired, Required, cast, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model, with_config
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import TypedDict, is_typeddict

from b4tui.core.app.routes import GraphEdge, RouteGraph
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.secrets import environment_secrets, secret_values

_MESSAGES = "messages"
_START, _END = "__start__", "__end__"


def is_chat(graph: Any) -> bool:
    """Whether the input of a graph or a chain has `messages`."""
    if builder := getattr(graph, "builder", None):
        return _MESSAGES in builder.schemas[builder.input_schema]
    return _MESSAGES in (_own_schema(graph) or {}).get("properties", {})


def describe_graph(graph: Any) -> RouteGraph:
    builder, context = getattr(graph, "builder", None), getattr(graph, "context_schema", None)
    taken = _schema(builder.input_schema, tuple(builder.managed)) if builder else _own_schema(graph)
    described = RouteGraph(is_chat(graph), taken, _schema(context) if context else None)
    if not hasattr(graph, "channels"):
        return described
    drawn = graph.get_graph()
    nodes = sorted(drawn.nodes, key=lambda name: (name != _START, name == _END))
    edges = tuple(
        GraphEdge(edge.source, edge.target, edge.conditional, str(edge.data or ""))
        for edge in drawn.edges
    )
    return dataclasses.replace(described, nodes=tuple(nodes), edges=edges)


class _Lenient(GenerateJsonSchema):
    """Takes any JSON for a type that JSON Schema cannot express."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}


def _own_schema(runnable: Any) -> JsonObject | None:
    return _or_none(lambda: _without_secrets(runnable.get_input_jsonschema()))


@lru_cache(maxsize=256)
def _schema(kind: Any, hidden: tuple[str, ...] = ()) -> JsonObject | None:
    """The schema of a state or a context.

    `messages` is a bare list: the schema of LangChain's messages is slow to make, and of no use.
    """

    def make() -> JsonObject:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            bare: Any = {_MESSAGES: (list, ...)} if _MESSAGES in kind.model_fields else {}
            return _generate(create_model(kind.__name__, __base__=kind, **bare) if bare else kind)
        if not (is_typeddict(kind) or dataclasses.is_dataclass(kind)):
            return _generate(kind)
        fields = {name: hint for name, hint in _fields(kind).items() if name not in hidden}
        if _MESSAGES in fields:
            fields[_MESSAGES] = NotRequired[list]
        return _or_none(lambda: _object(kind, fields)) or _object(kind, _expressible(kind, fields))

    return _or_none(lambda: _without_secrets(make()))


def _fields(kind: Any) -> dict[str, Any]:
    """Each field's type. No key of a `TypedDict` is required, since LangGraph demands none."""
    hints = get_type_hints(kind, include_extras=True)
    if not dataclasses.is_dataclass(kind):
        return {name: NotRequired[_unwrapped(hint)] for name, hint in hints.items()}
    fields: dict[str, Any] = {}
    for field in (field for field in dataclasses.fields(kind) if field.init):
        default = ... if field.default is dataclasses.MISSING else field.default
        parts = hints[field.name], Field(default, description=field.metadata.get("description"))
        hint: Any = cast(Any, Annotated)[parts]
        optional = default is not ... or field.default_factory is not dataclasses.MISSING
        fields[field.name] = NotRequired[hint] if optional else hint
    return fields


def _unwrapped(hint: Any) -> Any:
    return hint.__args__[0] if get_origin(hint) in (Required, NotRequired) else hint


def _expressible(kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with any JSON in place of each type that pydantic rejects."""
    return {
        name: hint if _or_none(partial(_object, kind, {name: hint})) else NotRequired[Any]
        for name, hint in fields.items()
    }


def _object(kind: Any, fields: dict[str, Any]) -> JsonObject:
    # Made anew, since before Python 3.12 pydantic rejects the `TypedDict` of `typing`.
    make: Any = TypedDict
    return _generate(
        with_config(ConfigDict(arbitrary_types_allowed=True))(make(kind.__name__, fields))
    )


def _generate(kind: Any) -> JsonObject:
    return TypeAdapter(kind).json_schema(schema_generator=_Lenient)


def _or_none(make: Callable[[], JsonObject]) -> JsonObject | None:
    """Any type may be in a state, and one that has no schema must not stop the app."""
    with suppress(Exception):
        return make()
    return None


def _without_secrets(schema: JsonObject) -> JsonObject:
    """Drop each default that holds a secret, since descriptions are shown and cached."""
    secrets = environment_secrets()
    for block in (schema, *schema.get("$defs", {}).values()):
        for name, field in block.get("properties", {}).items():
            default = field.get("default")
            text = default if isinstance(default, str) else dump_json(default)
            if secrets.mask(text) != text or (text is default and secret_values({name: text})):
                del field["default"]
    return schema
