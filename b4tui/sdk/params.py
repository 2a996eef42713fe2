"""The values of a route's dynamic segments."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

current_params: ContextVar[Mapping[str, Any]] = ContextVar("current_params")


def route_params() -> dict[str, Any]:
    """Inside a tool of `/support/[tenant]`, `{"tenant": "acme"}`. The model cannot change them."""
    return dict(current_params.get({}))
