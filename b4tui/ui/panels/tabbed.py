"""A panel of several views, one of which shows at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from b4tui.console.session.console_model import ConsoleModel
from b4tui.ui.panels.base_panel import Panel, View
from b4tui.ui.widgets.chooser import Chooser


class TabbedPanel(Panel):
    DEFAULT_CSS = "TabbedPanel > Chooser { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "turn(1)", "next view", tooltip="Show the next view"),
        Binding("left", "turn(-1)", tooltip="Show the view before", show=False),
    ]

    def __init__(self, model: ConsoleModel, views: Sequence[View]) -> None:
        super().__init__(model)
        self._views = views
        self._chooser = Chooser(self.titles(), focusable=False)
        self._show_chosen()

    @property
    def view(self) -> View:
        return self._views[self._chooser.index]

    def titles(self) -> list[str]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._chooser, *self._views)

    def enter(self) -> None:
        self.view.enter()

    def sync(self) -> None:
        self._chooser.relabel(self.titles())
        self.view.sync()

    def action_turn(self, step: int) -> None:
        self._chooser.action_step(step)

    def on_chooser_changed(self) -> None:
        self._show_chosen()
        self.sync()
        self.enter()

    def _show_chosen(self) -> None:
        for view in self._views:
            view.display = view is self.view
