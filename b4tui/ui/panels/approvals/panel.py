"""The Approvals panel."""

from __future__ import annotations

from collections.abc import Sequence

from textual.widget import Widget

from b4tui.console.session.console_model import ConsoleModel
from b4tui.ui.panels.approvals.decisions_view import DecisionsView
from b4tui.ui.panels.approvals.grants_view import GrantsView
from b4tui.ui.panels.approvals.inbox_view import WaitingView
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.widgets.tab_bar import counted


class ApprovalsPanel(TabbedPanel):
    def __init__(self, model: ConsoleModel) -> None:
        waiting = WaitingView(model)
        super().__init__(model, (waiting, GrantsView(model), DecisionsView(model)))
        self._waiting = waiting

    def titles(self) -> list[str]:
        return [counted("Waiting", len(self.model.inbox.items)), "Grants", "Decisions"]

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        card = [("Prompt", self._waiting.card)] if self.view is self._waiting else []
        return [("Approvals", self), ("List", self.view), *card]

    def shows_prompts_of(self, thread_id: str) -> bool:
        return self.view is self._waiting
