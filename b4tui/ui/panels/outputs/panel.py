"""The Outputs panel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text.quantities import countdown
from b4tui.ui.panels.base_panel import OpenThread, Panel
from b4tui.ui.panels.outputs.output_table import OutputTable
from b4tui.ui.panels.outputs.viewer import open_output
from b4tui.ui.widgets.bar import Bar, Span, joined


class OutputsPanel(Panel):
    DEFAULT_CSS = "OutputsPanel > Bar { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "read", tooltip="Read the chosen output"),
        Binding("t", "thread", "thread", tooltip="Open the thread that made the chosen output"),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model)
        self._summary = Bar()
        self._table = OutputTable(model)

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._table)

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [("Outputs", self), ("List", self._table)]

    def enter(self) -> None:
        self._table.enter()

    def sync(self) -> None:
        self._table.sync()
        self._summary.display = self.model.services.stores is not None
        self._summary.show(self._summarise())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        chosen = self._table.list.chosen
        return chosen is not None and (action != "thread" or bool(chosen.thread_id))

    def on_item_list_moved(self) -> None:
        self.refresh_bindings()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.widget is self._table.list:
            self.action_open()

    def action_open(self) -> None:
        if output := self._table.list.chosen:
            open_output(self.app, self.model, output.file.path)

    def action_thread(self) -> None:
        if output := self._table.list.chosen:
            self.post_message(OpenThread(output.thread_id))

    def _summarise(self) -> list[Span]:
        if (output_listing := self._table.output_listing) is None:
            return [("" if self._table.listing.loaded else "Reading…", "$foreground-muted")]
        over = output_listing.total > output_listing.max_bytes
        return joined(
            (output_listing.usage, "bold"),
            ("! over maxBytes" if over else "", "$text-warning"),
            (f"each is kept for {countdown(output_listing.ttl_ms / 1000)}", "$foreground-muted"),
        )
