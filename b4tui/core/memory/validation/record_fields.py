"""Checking the fields of a record that a person wrote."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NoReturn

from b4tui.core.clock import iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.records import KINDS, SOURCE_TYPES, STATUSES, Record
from b4tui.core.text.json_text import MAX_NESTING, JsonObject, is_shallow
from b4tui.core.text.suggestion import nearest_name

_Rule = tuple[Callable[[Any], bool], str]


def _one_of(choices: tuple[str, ...]) -> _Rule:
    return (lambda value: value in choices), f"one of {', '.join(choices)}"


def _is_time(value: Any) -> bool:
    try:
        return bool(iso(times.parse(value)))
    except (TypeError, ValueError, OverflowError):
        return False


def _is_source(value: Any) -> bool:
    named = isinstance(value, dict) and isinstance(value.get("id"), str)
    return named and value.get("type") in SOURCE_TYPES


_NAME: _Rule = (lambda v: isinstance(v, str) and bool(v.strip()) and "\0" not in v), "some text"
_TEXTS: _Rule = (
    lambda v: isinstance(v, list) and all(isinstance(item, str) for item in v),
    "a list of strings",
)
_TIME: _Rule = _is_time, "a time such as 2026-01-02T03:04:05.678Z"
_REQUIRED: dict[str, _Rule] = {
    "id": _NAME,
    "kind": _one_of(KINDS),
    "namespace": _NAME,
    "content": (lambda v: isinstance(v, str), "a string"),
    "data": (
        lambda v: isinstance(v, dict) and is_shallow(v),
        f"a JSON object, at most {MAX_NESTING} levels deep",
    ),
    "source": (_is_source, f"an object with an id and a type of {', '.join(SOURCE_TYPES)}"),
    "confidence": (lambda v: type(v) in (int, float) and 0 <= v <= 1, "a number from 0 to 1"),
    "tags": _TEXTS,
    "status": _one_of(STATUSES),
    "createdAt": _TIME,
    "updatedAt": _TIME,
}
_RULES = _REQUIRED | {"supersedes": _TEXTS, "effectiveAt": _TIME, "expiresAt": _TIME}


def parse_json(text: str) -> Any:
    """Parse JSON strictly, refusing what JavaScript could not read back."""
    try:
        value = json.loads(text, parse_constant=_refuse, parse_float=_finite)
        if not is_shallow(value, MAX_NESTING + 1):  # One more, for the record around the data.
            raise RecursionError
        return value
    except RecursionError:
        raise B4Error(f"JSON may be at most {MAX_NESTING} levels deep") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise B4Error(f"not JSON: {error.msg} ({line}column {error.colno})") from None
    except ValueError as error:
        raise B4Error(f"not JSON: {error}") from None


def checked(fields: JsonObject) -> Record:
    """The record under B4's field names, with its times in the form that stores compare."""
    given = {name: value for name, value in fields.items() if value is not None}
    for name, value in given.items():
        if name not in _RULES:
            nearest = nearest_name(name, _RULES)
            raise B4Error(f"unknown field {name}" + (f" (is it {nearest}?)" if nearest else ""))
        holds, wanted = rule = _RULES[name]
        if not holds(value):
            raise B4Error(f"{name} must be {wanted}")
        if rule is _TIME:
            given[name] = iso(times.parse(value))
    if missing := [name for name in _REQUIRED if name not in given]:
        raise B4Error(f"missing {', '.join(missing)}")
    return Record.from_json(given)


def _finite(text: str) -> float:
    return value if abs(value := float(text)) != float("inf") else _refuse(text)


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is no number that JSON can hold")
