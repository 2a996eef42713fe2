"""The Log panel: the runtime's output, and the events of the supervisor and the console."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text.characters import has_words
from b4tui.core.text.quantities import count
from b4tui.supervisor.reporting.log import LogLine
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.panels.log.lines import LogLines, label
from b4tui.ui.widgets.bar import Bar, joined
from b4tui.ui.widgets.filter_box import FilterBox

EMPTY = "Nothing yet. What the app prints shows here, with each start and reload."
B4_HIDES = "b4 dev hides the app's stderr"


class LogPanel(Panel):
    DEFAULT_CSS = "LogPanel > LogLines { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "search", tooltip="Show only the lines with some words"),
        Binding("f", "follow", "follow", tooltip="Return to the end, and follow it"),
        Binding("c", "copy", "copy", tooltip="Copy the selected text, or all that is listed"),
        Binding("escape", "clear", show=False),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model)
        self._runtime_log = model.connection.log
        self._heading = Bar()
        self._lines = LogLines()
        self._query = ""
        self._shown = (0, "")

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._lines)

    def on_mount(self) -> None:
        self.model.connection.logged.connect(self._on_line)

    def on_unmount(self) -> None:
        self.model.connection.logged.disconnect(self._on_line)

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [("Log", self), ("Lines", self._lines)]

    def enter(self) -> None:
        self.screen.set_focus(self._lines)

    def sync(self) -> None:
        log, query, app = self._runtime_log, self._query, self.model.services.target.app
        if self._shown != (log.total, query):
            self._shown = log.total, query
            self._lines.show(
                [line for line in log if has_words(f"{line.source} {line.text}", query)]
                if query
                else list(log)
            )
        dropped = log.total - len(log)
        self._heading.show(
            joined(
                (count(len(self._lines.lines), "line"), "bold")
                if log.total
                else (EMPTY, "$foreground-muted"),
                (query and f"/{query}", "$text-accent"),
                (f"{dropped:,} older ones dropped" if dropped else "", "$foreground-muted"),
                (B4_HIDES if app and app.kind == "node" else "", "$foreground-muted"),
            ),
            [
                ("following", "$foreground-muted")
                if self._lines.top is None
                else ("↓ f follows", "$text-accent")
            ],
        )

    def on_line_view_moved(self) -> None:
        self.sync()

    def action_search(self) -> None:
        FilterBox.open(self._lines, self._query, self._search)

    def action_clear(self) -> None:
        self._search("")

    def action_follow(self) -> None:
        self._lines.action_to_end()

    def action_copy(self) -> None:
        listed = (f"{label(line)} {line.text}" for line in self._lines.lines)
        self.app.copy_to_clipboard(self.screen.get_selected_text() or "\n".join(listed))

    def _search(self, query: str) -> None:
        self._query = query
        self.sync()

    def _on_line(self, _: LogLine) -> None:
        if self.display:
            self.model.services.changed.emit()
