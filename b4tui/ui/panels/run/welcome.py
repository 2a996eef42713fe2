"""What an empty thread shows: what the route is, and how to begin."""

from __future__ import annotations

from collections.abc import Iterator

from textual.content import Content

from b4tui.console.threads.conversation import Conversation
from b4tui.core.app.routes import Route
from b4tui.core.text import safe
from b4tui.ui.widgets.bar import Span, clickable

_MUTED = "$foreground-muted"


def welcome(conversation: Conversation, *, starting: bool) -> Content:
    if conversation.activity == "loading":
        return Content.styled("Loading the thread…", _MUTED)
    if conversation.route is not None:
        return Content.assemble(*_introduction(conversation.route))
    if starting:
        return Content.styled("Starting the app. You can write your message meanwhile.", _MUTED)
    return Content.styled("No route yet. Ctrl+O chooses one.", _MUTED)


def _introduction(route: Route) -> Iterator[Span]:
    yield safe.line(route.description or route.id), "bold"
    if route.scripted:
        yield "\nThe model is a script. Its tools and prompts are real.", _MUTED
    elif route.model:
        yield f"\n{safe.line(route.model)}", _MUTED
    if route.kind != "agent":
        yield f'\n\nThis {route.kind} takes JSON, such as {{"name": "value"}}.', _MUTED
    elif not route.suggestions:
        yield "\n\nWrite a message below. Enter sends it, and Ctrl+J adds a line.", _MUTED
    else:
        yield "\n\nWrite a message below, or press ↓ for one of these:\n", _MUTED
    for index, suggestion in enumerate(route.suggestions):
        yield "\n  ❯ ", "$text-accent"
        yield safe.line(suggestion), clickable(f"suggest({index})")
