"""The list of outputs."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rich.segment import Segment

from b4tui.console.background.paged_rows import PagedRows
from b4tui.console.outputs.listing import Output, OutputListing, read_listing
from b4tui.console.outputs.reader import NO_APP
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text.quantities import local_time, size
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail


class OutputTable(ListWithDetail[Output]):
    DEFAULT_CSS = "OutputTable > PageView { height: 4; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(PagedRows(model.services, self._fetch))
        self.output_listing: OutputListing | None = None
        self._services = model.services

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
        return self.output_listing.when_empty if self.output_listing else NO_APP

    def _fetch(self, query: str, limit: int) -> Sequence[Output]:
        """All of them, since the total needs them all anyway."""
        if self._services.stores is None:
            return []
        output_listing = read_listing(self._services.stores, self._services.journal)
        # Compared here, so that the screen's thread sees the same list and need not.
        if self.output_listing is None or output_listing != self.output_listing:
            self.output_listing = output_listing
        outputs = self.output_listing.outputs
        return [output for output in outputs if output.matches(query)] if query else outputs
