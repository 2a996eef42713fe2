"""The Outputs panel: the offloaded outputs and, if there are sandboxes, a thread's files."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from b4tui.console.outputs.listing import Output, OutputListing, read_listing
from b4tui.console.outputs.reader import NO_APP
from b4tui.console.sandbox.sandbox_facts import may_have_sandbox, sandbox_block
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text.quantities import countdown, local_time, size
from b4tui.ui.panels.base_panel import OpenThread, TabbedPanel
from b4tui.ui.panels.outputs.sandbox_view import SandboxView
from b4tui.ui.panels.outputs.viewer import open_output
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar, Span, joined
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.view import View


class OutputTable(ListWithDetail[Output]):
    DEFAULT_CSS = "OutputTable > PageView { height: 4; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._fetch)
        self.latest: OutputListing | None = None

    def name_of(self, item: Output) -> str:
        return item.file.name

    def draw(self, item: Output, width: int, styles: ThemeStyles) -> Line:
        now = time.time()
        left = item.time_left(now)
        calm = f"{left} left" if item.file.collectable else left
        fate = (f"! {left}", styles.warning) if item.is_due(now) else (calm, styles.muted)
        return Line(
            [
                column(item.file.tool, min(width // 4, 24), styles.text),
                column(f"{size(item.file.size):>9}", 9, styles.text),
                column(f"{item.age:>3}", 3, styles.muted),
                column(fate[0], 16, fate[1]),
                Segment(item.title or item.thread_id, styles.text)
                if item.thread_id
                else Segment(item.file.name, styles.muted),
            ]
        )

    def describe(self, item: Output, styles: ThemeStyles) -> Sequence[Section]:
        facts = f"{item.file.size:,} bytes · written or last read {local_time(item.written)}"
        thread = f"From the thread {f'“{item.title}”' if item.title else item.thread_id}."
        if not item.file.collectable:
            fate = "The runtime has no record of saving it, so it will not delete it."
        elif item.is_due(time.time()):
            fate = "It may be deleted the next time a tool's output is saved."
        else:
            fate = "Its time starts again whenever the agent reads it."
        return [
            paragraph(f"workspace/{item.file.path}", styles.text),
            paragraph(facts, styles.muted),
            paragraph(thread if item.thread_id else "", styles.muted),
            paragraph(fate, styles.muted),
        ]

    def when_empty(self) -> str:
        return self.latest.when_empty if self.latest else NO_APP

    def _fetch(self, query: str, limit: int) -> Sequence[Output]:
        """The outputs that match. `limit` is ignored, since the total needs them all anyway."""
        if self._services.stores is None:
            return []
        listing = read_listing(self._services.stores, self._services.journal)
        # Compared here, so that the screen's thread sees the same list and need not.
        if self.latest is None or listing != self.latest:
            self.latest = listing
        outputs = self.latest.outputs
        return [output for output in outputs if output.matches(query)] if query else outputs


class OutputsView(View):
    DEFAULT_CSS = "OutputsView > Bar { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "read", tooltip="Read the chosen output"),
        Binding(
            "o,t", "thread", "open thread", tooltip="Open the thread that made the chosen output"
        ),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.model = model
        self._summary = Bar()
        self.table = OutputTable(model)

    def compose(self) -> ComposeResult:
        yield from (self._summary, self.table)

    def enter(self) -> None:
        self.table.enter()

    def sync(self) -> None:
        self.table.sync()
        self._summary.display = self.model.services.stores is not None
        self._summary.show(self._summarise())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        chosen = self.table.list.chosen
        return chosen is not None and (action != "thread" or bool(chosen.thread_id))

    def on_item_list_moved(self) -> None:
        self.refresh_bindings()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.widget is self.table.list:
            self.action_open()

    def action_open(self) -> None:
        if output := self.table.list.chosen:
            open_output(self.app, self.model, output.file.path, on_host=True)

    def action_thread(self) -> None:
        if output := self.table.list.chosen:
            self.post_message(OpenThread(output.thread_id))

    def _summarise(self) -> list[Span]:
        if (listing := self.table.latest) is None:
            return [("" if self.table.rows.loaded else "Reading…", "$foreground-muted")]
        over = listing.total > listing.max_bytes
        return joined(
            (listing.usage, "bold"),
            ("! over maxBytes" if over else "", "$text-warning"),
            (f"each is kept for {countdown(listing.ttl_ms / 1000)}", "$foreground-muted"),
        )


class OutputsPanel(TabbedPanel):
    """An app without sandboxes has only the first view, and so no tabs."""

    def __init__(self, model: ConsoleModel) -> None:
        self._outputs, self._files = OutputsView(model), SandboxView(model)
        super().__init__(model, (self._outputs, self._files))
        if model.threads.current.sandbox or sandbox_block(model.services):
            self.view, self._tabs.index = self._files, 1

    def titles(self) -> list[str]:
        return ["Outputs", "Files"]

    def note(self) -> Sequence[Span]:
        totals = self._files.changes.totals if self.view is self._files else ""
        return [(totals, "$foreground-muted")]

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        if self.view is self._files:
            return [("Outputs", self), ("Files", self._files)]
        views = [("Views", self)] if self._has_tabs else []
        return [("Outputs", self._outputs), ("List", self._outputs.table), *views]

    def sync(self) -> None:
        self._tabs.display = self._has_tabs
        super().sync()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "turn" or self._has_tabs

    @property
    def _has_tabs(self) -> bool:
        return self.view is self._files or may_have_sandbox(self.model.services)
