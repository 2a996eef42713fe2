"""The Context panel."""

from __future__ import annotations

from collections.abc import Sequence

from textual.widget import Widget

from b4tui.console.context.unsaved_edits import Edits
from b4tui.console.session.console_model import ConsoleModel
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.panels.context.files_view import FilesView
from b4tui.ui.panels.context.prompt_view import PromptView, SummaryView
from b4tui.ui.panels.context.versions_view import HistoryView


class ContextPanel(TabbedPanel):
    def __init__(self, model: ConsoleModel) -> None:
        edits = Edits(model.services, model.prompt_files)
        views = (
            FilesView(model, edits),
            HistoryView(model, edits),
            PromptView(model),
            SummaryView(model),
        )
        super().__init__(model, views)

    def titles(self) -> list[str]:
        return ["Files", "History", "Prompt", "Summary"]

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [("Context", self), ("View", self.view)]
