"""The Context panel."""

from __future__ import annotations

from collections.abc import Sequence

from textual.widget import Widget

from b4tui.console.context.edits import Edits
from b4tui.console.model import ConsoleModel
from b4tui.ui.context.files import FilesView
from b4tui.ui.context.history import HistoryView
from b4tui.ui.context.prompt import PromptView, SummaryView
from b4tui.ui.tabbed import TabbedPanel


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
