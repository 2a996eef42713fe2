"""Choosing a route, and giving its dynamic segments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from textwrap import shorten

from b4tui.core.app.routes import Route
from b4tui.core.text import safe
from b4tui.ui.widgets.dialogs import Ask
from b4tui.ui.widgets.picker import Choice, Picker

_TITLE = "Start a thread on a route"
DESCRIPTION_CHARS = 42


def ask_route(routes: Sequence[Route], text: str, then: Callable[[Route], None]) -> None:
    """Offer the routes. A server does not tell them, so without an app the route is typed."""

    def typed(fields: dict[str, str]) -> None:
        if fields["Route"]:
            then(Route.parse(fields["Route"]))

    if routes:
        choices = [Choice(r, "", safe.line(r.key), _brief(r.description)) for r in routes]
        Picker(_TITLE, choices, text=text).open(then)
    else:
        note = "Type the route, with its kind unless it is an agent: /chat, or /sum#workflow."
        Ask(_TITLE, {"Route": text}, note).open(typed)


def _brief(description: str) -> str:
    return shorten(safe.line(description), DESCRIPTION_CHARS, placeholder="…")


def ask_segments(route: Route, known: Mapping[str, str]) -> Ask:
    fields = {segment.name: known.get(segment.name, "") for segment in route.dynamic_segments}
    return Ask(route.key, fields, "This route takes a value for each bracketed part of its path.")
