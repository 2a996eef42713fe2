"""The Approvals panel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from b4tui.console.model import ConsoleModel
from b4tui.ui.approvals.grants import GrantsView
from b4tui.ui.approvals.log import DecisionsView
from b4tui.ui.approvals.waiting import WaitingView
from b4tui.ui.panel import Panel
from b4tui.ui.widgets.chooser import Chooser


class ApprovalsPanel(Panel):
    DEFAULT_CSS = "ApprovalsPanel > Chooser { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "turn(1)", "next view", tooltip="Show the next view"),
        Binding("left", "turn(-1)", tooltip="Show the view before", show=False),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model)
        self._waiting = WaitingView(model)
        self._views = (self._waiting, GrantsView(model), DecisionsView(model))
        self._chooser = Chooser(self._titles(), focusable=False)
        self._show_chosen()

    def compose(self) -> ComposeResult:
        yield from (self._chooser, *self._views)

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        view = self._views[self._chooser.index]
        card = [("Prompt", self._waiting.card)] if view is self._waiting else []
        return [("Approvals", self), ("List", view), *card]

    def shows_prompts_of(self, thread_id: str) -> bool:
        return self._waiting.display

    def enter(self) -> None:
        self._views[self._chooser.index].enter()

    def sync(self) -> None:
        self._chooser.relabel(self._titles())
        self._views[self._chooser.index].sync()

    def action_turn(self, step: int) -> None:
        self._chooser.action_step(step)

    def on_chooser_changed(self) -> None:
        self._show_chosen()
        self.sync()
        self.enter()

    def _show_chosen(self) -> None:
        for index, view in enumerate(self._views):
            view.display = index == self._chooser.index

    def _titles(self) -> list[str]:
        return [f"Waiting {len(self.model.inbox.items) or ''}".strip(), "Grants", "Decisions"]
