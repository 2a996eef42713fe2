"""Checking data against the JSON Schema of a route's pydantic model or Zod object."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject

MAX_FAULTS = 5


def faults(data: JsonObject, schema: JsonObject) -> list[str]:
    dialect = validator_for(schema, Draft202012Validator)
    # With a registry of its own, the validator fetches no remote reference.
    validator = extend(dialect, {"pattern": _pattern})(schema, registry=Registry())  # type: ignore[no-untyped-call]
    try:
        errors = list(islice(validator.iter_errors(data), MAX_FAULTS))
    except Unresolvable as error:
        raise B4Error(f"The route's schema refers to {error.ref}, which is not in it.") from None
    return [": ".join(filter(None, [".".join(map(str, e.path)), e.message])) for e in errors]


def _pattern(_: object, pattern: str, value: Any, __: object) -> Iterator[ValidationError]:
    try:
        fits = not isinstance(value, str) or re.search(pattern, value)
    except re.error:
        # JavaScript and Rust have syntax that Python cannot read, such as \p{L}.
        return
    if not fits:
        yield ValidationError(f"{value!r} does not match {pattern}")
