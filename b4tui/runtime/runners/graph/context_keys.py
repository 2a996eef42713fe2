"""Refusing a context that LangGraph would fail to build, before the run leaves any trace."""

from __future__ import annotations

import inspect
from dataclasses import is_dataclass

from pydantic.dataclasses import is_pydantic_dataclass

from b4tui.core.app.unknown_keys import CONTEXT_LACKS_KEY, name_unknown_keys
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.errors import RequestError


def require_known_keys(graph: object, context: JsonObject) -> None:
    """Only a plain dataclass is checked, since other kinds of context may take extra keys."""
    kind = getattr(graph, "context_schema", None)
    if not (isinstance(kind, type) and is_dataclass(kind)) or is_pydantic_dataclass(kind):
        return
    parameters = inspect.signature(kind).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return
    if problem := name_unknown_keys(CONTEXT_LACKS_KEY, context, parameters):
        raise RequestError(400, problem, "unknown_context_key")
