"""Namespaces such as `workspace=app|route=/support`, and the scopes that make them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import replace_file
from b4tui.core.text.characters import well_formed

DIMENSIONS = ("workspace", "route", "tenant", "user", "agent")
WORKSPACE_VARIABLE = "B4_WORKSPACE_NAME"

_ESCAPES = (("%", "%25"), ("|", "%7C"), ("=", "%3D"))
_ENTRY_FILE = re.compile(r"/index\.(?:tsx?|m?js|py)$")


class UnscopedError(B4Error):
    """A request lacks a dimension of its route's scope. The message is both tools' answer."""


def workspace_name(app: App) -> str:
    """The `workspace` dimension. In B4 it is the folder's name. Blocks.

    A Python app keeps the name that it first had, so that its memories follow a rename. An image
    has no `.b4/` of the app's, and so gives that name in a variable.
    """
    if app.traits.pins_workspace_name:
        if given := os.environ.get(WORKSPACE_VARIABLE):
            return given
        file = app.state_dir / "workspace-name"
        with suppress(OSError, ValueError):
            if kept := file.read_text(encoding="utf-8-sig").strip("\r\n"):
                return kept
        if app.state_dir.is_dir():
            with suppress(OSError):  # A read-only app has nothing to keep.
                replace_file(file, f"{well_formed(app.name)}\n".encode())
    return app.name


def with_workspace(namespace: str, name: str) -> str:
    return re.sub(r"^workspace=[^|]*", lambda _: f"workspace={_escape(name)}", namespace)


def namespace_for(scope: Collection[str], values: Mapping[str, str | None]) -> str:
    """The namespace of a route that declares `scope`, for a request with these `values`."""
    if not scope or set(scope) - set(DIMENSIONS):
        raise B4Error(
            f"A memory scope lists one or more of {', '.join(DIMENSIONS)}, not {list(scope)}."
        )
    parts = {name: values.get(name) or "" for name in DIMENSIONS if name in scope}
    if missing := [name for name, value in parts.items() if not value]:
        raise UnscopedError(
            "Long-term memory is unavailable for this request: its scope needs "
            f"{' and '.join(missing)}, which memory.resolveScope did not give."
        )
    return "|".join(f"{name}={_escape(value)}" for name, value in parts.items())


def parse_namespace(namespace: str) -> dict[str, str]:
    parts = (part.partition("=") for part in namespace.split("|"))
    return {name: _unescape(value) for name, sign, value in parts if sign and name in DIMENSIONS}


def route_dimension(entry_file: str) -> str:
    """The `route` value of `src/app/(group)/chat/index.py`, which is `/(group)/chat`.

    Find a namespace's route by this value: a route's id leaves its groups out.
    """
    path = "/" + entry_file.replace("\\", "/").partition("#")[0].lstrip("/")
    _, found, inside = path.rpartition("/app/")
    return _ENTRY_FILE.sub("", f"/{inside}" if found else path) or "/"


def suggested_pattern(namespace: str) -> str:
    """The `memory` rule that "always" saves: the namespace as far as its route."""
    through_route = re.match(r"(?:[^|]*\|)*?route=[^|]*", namespace)
    return f"{through_route[0] if through_route else namespace}|"


def _escape(value: str) -> str:
    for plain, escaped in _ESCAPES:
        value = value.replace(plain, escaped)
    return value


def _unescape(value: str) -> str:
    for plain, escaped in reversed(_ESCAPES):
        value = value.replace(escaped, plain)
    return value
