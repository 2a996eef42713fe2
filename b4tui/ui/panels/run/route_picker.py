"""Choosing a route, and giving its dynamic segments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, Label, OptionList

from b4tui.core.app.routes import Route
from b4tui.core.text import safe
from b4tui.ui.widgets.dialogs import Ask, Dialog


class RoutePicker(Dialog[Route]):
    """The list of routes. A server does not tell them, so without an app the route is typed."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    RoutePicker OptionList {
        max-height: 14; border: none; padding: 0; background: $background;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "move(-1)"), Binding("down", "move(1)")]

    def __init__(self, routes: Sequence[Route]) -> None:
        super().__init__()
        self._routes = routes
        self._matches = list(routes)
        self._options = OptionList()
        self._options.can_focus = False

    def compose(self) -> ComposeResult:
        with self.frame("Start a thread on a route"):
            yield Input(placeholder="Type to filter" if self._routes else "/chat", compact=True)
            if self._routes:
                yield self._options
            else:
                yield Label("Type the route, with its kind unless it is an agent: /sum#workflow")

    def on_mount(self) -> None:
        self._list("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._list(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._matches:
            self.finish(self._matches[self._options.highlighted or 0])
        elif event.value.strip() and not self._routes:
            self.finish(Route.parse(event.value))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.finish(self._matches[event.option_index])

    def action_move(self, step: int) -> None:
        if self._matches:
            self._options.highlighted = ((self._options.highlighted or 0) + step) % len(
                self._matches
            )

    def _list(self, query: str) -> None:
        self._matches = [r for r in self._routes if query.strip().casefold() in r.key.casefold()]
        self._options.set_options(
            Content.assemble((safe.line(route.key), "bold"), f"  {safe.line(route.description)}")
            for route in self._matches
        )
        self._options.highlighted = 0 if self._matches else None


def ask_segments(route: Route, known: Mapping[str, str]) -> Ask:
    fields = {segment.name: known.get(segment.name, "") for segment in route.dynamic_segments}
    return Ask(route.key, fields, "This route takes a value for each bracketed part of its path.")
