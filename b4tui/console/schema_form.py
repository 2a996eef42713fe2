"""A value as the fields of a form, made from its JSON Schema, or as raw JSON."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from b4tui.core.errors import B4Error
from b4tui.core.memory.validation.record_fields import parse_json
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.secrets import MASK

Kind = Literal["text", "number", "choice", "json"]

ABSENT: Any = object()
"""No value at all, which differs from null."""
WHOLE = "value"
"""The name of the only field, when the value is no object."""
MAX_FIELDS = 60
"""An object with more is edited as JSON."""
MAX_REFERENCES = 20
ONE_LINE_JSON = 60

_KINDS: dict[str, Kind] = {"string": "text", "number": "number", "integer": "number"}
_TYPE_NAMES = {"array": "JSON list", "object": "JSON object", "integer": "whole number"}
_TYPES = {str: "string", int: "number", float: "number", bool: "boolean"}


class FormError(B4Error):
    """What is typed is no valid value. `field` is the name of the field at fault, if one is."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(safe.line(f"{field}: {message}" if field else message, 400))
        self.field = field


@dataclass(frozen=True)
class FormField:
    name: str
    kind: Kind
    required: bool = False
    nullable: bool = False
    description: str = ""
    hint: str = ""
    """What an empty field shows: its default, or else its type."""
    choices: tuple[Any, ...] = ()
    initial: Any = ABSENT

    @property
    def labels(self) -> list[str]:
        """The text of each choice. Words need no quotes, unless they could pass for another."""
        plain = all(isinstance(c, str) and c and safe.line(c) == c for c in self.choices)
        return [choice if plain else safe.json(dump_json(choice)) for choice in self.choices]

    @property
    def initial_text(self) -> str:
        if self.initial is ABSENT or (self.initial is None and self.kind != "json"):
            return ""
        if self.kind == "choice":
            return self.labels[self.choices.index(self.initial)]
        return safe.prose(self.initial) if self.kind == "text" else _json_text(self.initial)

    def read(self, text: str) -> Any:
        """The value that `text` stands for. Text left as it was shown keeps its exact value."""
        if text == self.initial_text:
            return self.initial
        if not (text if self.kind == "text" else text.strip()):
            return "" if self.kind == "text" and self.required else ABSENT
        if self.kind == "choice":
            return self.choices[self.labels.index(text)]
        value = text if self.kind == "text" else self._parse(text)
        known = "" if self.initial is ABSENT else dump_json(self.initial)
        if dump_json(value).count(MASK) > known.count(MASK):
            raise FormError(f"{MASK} hides a secret. Type it out, or undo the change.", self.name)
        return value

    def _parse(self, text: str) -> Any:
        try:
            value = parse_json(text)
        except B4Error as error:
            number = self.kind == "number"
            raise FormError("this is not a number." if number else str(error), self.name) from None
        with suppress(ValueError):  # An empty field, or a mask in place of a number, is no JSON.
            return _unmasked(value, json.loads(self.initial_text), self.initial)
        return value


class SchemaForm:
    """The fields and what is typed in them. A view writes to `texts`, and then asks for `value`.

    With `partial`, no property is required: a graph takes any part of its state.
    """

    def __init__(
        self, schema: JsonObject | None, initial: Any = ABSENT, *, partial: bool = False
    ) -> None:
        self._root = schema if isinstance(schema, dict) else {}
        self._schema, self._nullable = self._narrowed(self._root)
        if partial:
            self._schema["required"] = []
        properties = self._schema.get("properties")
        self._properties: JsonObject = properties if isinstance(properties, dict) else {}
        self.fields: list[FormField] = []
        self.texts: dict[str, str] = {}
        """What is typed, by field name. The text of a choice is one of its labels, or empty."""
        self.raw = False
        """Whether the whole value is one field of JSON."""
        self._switched_with_edits = False
        self._load(initial, raw=not self._has_fields_for(initial))

    @property
    def can_switch(self) -> bool:
        """Whether there is anything but JSON to edit the value as."""
        return self._has_fields_for(ABSENT)

    @property
    def edited(self) -> bool:
        changed = any(self.texts[field.name] != field.initial_text for field in self.fields)
        return changed or self._switched_with_edits

    def switch(self) -> None:
        """Go from fields to raw JSON or back. If that would lose text, raise and change nothing."""
        value = self._read()
        if self.raw and not self._has_fields_for(value):
            raise FormError("This JSON does not fit the fields.")
        self._switched_with_edits = self.edited
        self._load(value, raw=not self.raw)

    def value(self) -> Any:
        """The value, checked against the schema. Raises `FormError`."""
        value = self._read()
        if self._is_object:
            for field in self.fields:
                if field.required and field.name not in value:
                    if not field.nullable:
                        raise FormError("this is required.", field.name)
                    value[field.name] = None
        elif value is ABSENT:
            if not self._nullable and self._schema.get("type") != "object":
                raise FormError("Give a value.")
            value = None if self._nullable else {}
        self.check(value)
        return value

    def check(self, value: Any) -> None:
        """Raise `FormError` if the schema refuses `value`."""
        from b4tui.core.memory.validation.record_data import faults  # jsonschema is slow to load.

        if value is None and self._nullable:
            return
        given = value if isinstance(value, dict) else {}
        # Without its `or null`, a property's fault names the rule that was broken.
        properties = {
            name: shape if given.get(name) is None else self._narrowed(shape)[0] or shape
            for name, shape in self._properties.items()
        }
        try:
            found = faults(value, self._schema | {"properties": properties})
        except Exception:  # A schema that is itself wrong can raise anything. The runtime judges.
            return
        if found:
            named = (n for n in given if found[0].startswith((f"{n}: ", f"{n}.")))
            name = max(named, key=len, default="")
            raise FormError(found[0].removeprefix(name).lstrip(":. "), name)

    @property
    def _is_object(self) -> bool:
        return bool(self._properties) and not self.raw

    def _has_fields_for(self, value: Any) -> bool:
        if not self._properties:
            return self._field(WHOLE, self._root, value, required=True).kind != "json"
        given = {} if value is ABSENT else value
        return isinstance(given, dict) and len(self._properties | given) <= MAX_FIELDS

    def _load(self, value: Any, *, raw: bool) -> None:
        self.raw = raw
        if raw:
            self.fields = [FormField("", "json", hint="JSON", initial=value)]
        elif not self._properties:
            self.fields = [self._field(WHOLE, self._root, value, required=True)]
        else:
            given, required = {} if value is ABSENT else value, self._schema.get("required")
            self.fields = [
                self._field(
                    name,
                    self._properties.get(name, {"type": _TYPES.get(type(given.get(name)))}),
                    given.get(name, ABSENT),
                    required=isinstance(required, list) and name in required,
                )
                for name in self._properties | given
            ]
        self.texts = {field.name: field.initial_text for field in self.fields}

    def _read(self) -> Any:
        values = {field.name: field.read(self.texts[field.name]) for field in self.fields}
        if self._is_object:
            return {name: value for name, value in values.items() if value is not ABSENT}
        return next(iter(values.values()))

    def _field(self, name: str, shape: Any, initial: Any, *, required: bool) -> FormField:
        schema, nullable = self._narrowed(shape)
        type_name, choices = str(schema.get("type")), _choices(schema)
        kind = "choice" if choices else _KINDS.get(type_name, "json")
        hint = _TYPE_NAMES.get(type_name, "JSON" if kind == "json" else kind)
        if (default := schema.get("default")) not in (None, ""):
            hint = f"default: {default if isinstance(default, str) else dump_json(default)}"
        description = safe.line(str(schema.get("description") or ""), 300)
        field = FormField(
            name, kind, required, nullable, description, safe.line(hint, 200), choices, initial
        )
        return field if _can_show(field) else replace(field, kind="json", choices=())

    def _narrowed(self, shape: Any) -> tuple[JsonObject, bool]:
        """The schema behind references and `or null`, and whether null is allowed."""
        schema, nullable = dict(shape) if isinstance(shape, dict) else {}, False
        for _ in range(MAX_REFERENCES):
            keyword = next((k for k in ("anyOf", "oneOf", "allOf") if k in schema), "")
            options = schema[keyword] if isinstance(schema.get(keyword), list) else []
            others = [option for option in options if option != {"type": "null"}]
            if isinstance(target := _referred(self._root, schema.get("$ref")), dict):
                del schema["$ref"]
                schema = target | schema
            elif len(others) == 1 and isinstance(others[0], dict):
                del schema[keyword]
                schema, nullable = others[0] | schema, nullable or len(options) > 1
            else:
                break
        if isinstance(types := schema.get("type"), list) and len(types) == 2 and "null" in types:
            schema["type"], nullable = types[types[0] == "null"], True
        return schema, nullable


def _referred(root: Any, reference: Any) -> Any:
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root


def _choices(schema: JsonObject) -> tuple[Any, ...]:
    if isinstance(schema.get("enum"), list):
        return tuple(schema["enum"])
    if "const" in schema:
        return (schema["const"],)
    return (True, False) if schema.get("type") == "boolean" else ()


def _can_show(field: FormField) -> bool:
    """Whether the field's kind shows its initial value exactly, masks aside."""
    value = field.initial
    if value is ABSENT or (value is None and field.nullable):
        return True
    if field.kind == "choice":
        return any(value == choice and type(value) is type(choice) for choice in field.choices)
    if field.kind == "text":
        # A text box would rewrite a control character or another kind of line ending.
        lines = value.split("\n") if isinstance(value, str) else None
        shown = lines is not None and safe.prose(value) == safe.SECRETS.mask(value)
        return shown and f"{value}\n".splitlines() == lines
    return field.kind == "json" or type(value) in (int, float)


def _json_text(value: Any) -> str:
    text = dump_json(value)
    return safe.json(text if len(text) <= ONE_LINE_JSON else dump_json(value, indent=2))


def _unmasked(typed: Any, shown: Any, true: Any) -> Any:
    """`typed`, with the true value back in each place that still holds what was shown."""
    if isinstance(typed, str):
        return true if typed == shown else typed
    if isinstance(typed, dict) and isinstance(shown, dict):
        kept = typed.keys() & shown.keys() & true.keys()
        return typed | {key: _unmasked(typed[key], shown[key], true[key]) for key in kept}
    if isinstance(typed, list) and isinstance(shown, list) and len(typed) >= len(shown):
        return [*map(_unmasked, typed, shown, true), *typed[len(shown) :]]
    return typed
