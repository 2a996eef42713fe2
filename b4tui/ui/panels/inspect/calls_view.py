"""The Calls view: every model call of a thread, under the message of its turn."""

from __future__ import annotations

import time
from collections.abc import Hashable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from b4tui.console.model_calls.call_outline import (
    CallOutline,
    CallRow,
    OutlineRow,
    TaskRow,
    TurnRow,
)
from b4tui.console.model_calls.call_report import COLUMNS, call_facts, call_row
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.core.app.folder import App
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.core.text.quantities import count, duration
from b4tui.ui.panels.inspect.call_reader import CallReader
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.reading_screen import ReadingScreen

NO_CALLS = "No model call of this thread is on record."
MESSAGE_CHARS = 300
WIDE = 108
"""The least width at which a row has the model and a bar too."""
_FIGURES = {"IN": 7, "CACHED": 7, "OUT": 6, "FIRST TOKEN": 6, "TOOK": 6, "COST": 7}
_HEADINGS = {name: name.split()[0].lower() for name in COLUMNS}


class CallsView(ListWithDetail[OutlineRow]):
    DEFAULT_CSS = "CallsView > PageView { height: 4; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Read what the model was sent"),
        Binding("d", "open(True)", "changes", tooltip="Read what changed since the call before"),
    ]

    def __init__(
        self, model: ConsoleModel, app: App, conversation: Conversation, turn: int
    ) -> None:
        """The cursor starts on the last call of `turn`, or else of the thread."""
        super().__init__(model.services, self._matching)
        self._model, self._folder, self._conversation = model, app, conversation
        self._outline = CallOutline(CallFiles(app, conversation.thread_id or ""))
        self._wanted_turn = turn
        self._placed = False
        self._early_open: bool | None = None
        self._headings = Bar()

    def compose(self) -> ComposeResult:
        yield from (self._headings, *super().compose())

    def sync(self) -> None:
        super().sync()
        cells = _cells(_HEADINGS, self.size.width) if self.rows.items else []
        headings = "".join(f"{text:{width}}  " for text, width in cells)
        self._headings.show([(headings.rstrip(), "$foreground-muted")])
        if self.rows.items and self.list.size and not self._placed:
            self._placed = True
            self._place_cursor()
            if self._early_open is not None:
                self.action_open(self._early_open)

    def on_resize(self) -> None:
        self.call_after_refresh(self.sync)

    def name_of(self, item: OutlineRow) -> Hashable:
        if isinstance(item, CallRow):
            return (*item.call.retries, item.call)[0].id
        return item.number if isinstance(item, TurnRow) else ("task", item.first_call_id)

    def draw(self, item: OutlineRow, width: int, styles: ThemeStyles) -> Line:
        if isinstance(item, TurnRow):
            totals = f"{count(item.calls, 'call')} · {duration(item.seconds)}"
            totals += "" if item.price.dollars is None else f" · {item.price}"
            message = safe.line(self._message(item), MESSAGE_CHARS)
            return Line(
                [Segment(f"{item.number} ❯ ", styles.primary), Segment(message, styles.primary)],
                [Segment(totals, styles.muted)],
            )
        if isinstance(item, TaskRow):
            name = Segment(f"  {'│ ' * item.depth}task › {item.subagent}  ", styles.accent)
            return Line([name, Segment(safe.line(item.input, MESSAGE_CHARS), styles.muted)])
        return self._draw_call(item, width, styles)

    def describe(self, item: OutlineRow, styles: ThemeStyles) -> Sequence[Section]:
        if not isinstance(item, CallRow):
            text = self._message(item) if isinstance(item, TurnRow) else item.input
            return [paragraph(text, styles.text)]
        call = item.call
        began = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(call.started))
        since = duration(call.started - item.turn.started)
        failures = ", ".join(attempt.ending for attempt in call.retries)
        return [
            paragraph(call_facts(call, item.price), styles.text),
            paragraph(failures and f"Earlier attempts: {failures}.", styles.warning),
            paragraph(f"Sent {began}, {since} into the turn. {call.url}", styles.muted),
        ]

    def when_empty(self) -> str:
        return NO_CALLS

    def on_row_list_clicked(self) -> None:
        if isinstance(self.list.chosen, CallRow):
            self.action_open()

    def action_open(self, changes: bool = False) -> None:
        """Open the chosen call, or the first one under a turn or a task."""
        if not self._placed:  # The key came before the list.
            self._early_open = changes
            return
        below = self.list.items[self.list.cursor :]
        if row := next((row for row in below if isinstance(row, CallRow)), None):
            reader = CallReader(
                self._model, self._folder, self._conversation, self._outline.calls, row, changes
            )
            message = safe.line(self._message(row.turn), MESSAGE_CHARS)
            title = f"Model call · {row.call.caller} · turn {row.turn.number} ❯ {message}"
            self.app.push_screen(ReadingScreen(title, reader))

    def _place_cursor(self) -> None:
        rows = list(enumerate(self.list.items))
        calls = [(n, row) for n, row in rows if isinstance(row, CallRow) and not row.depth]
        wanted = [(n, row) for n, row in calls if row.turn.number == self._wanted_turn] or calls
        self.list.move_to(max((n for n, _ in wanted), default=0))

    def _draw_call(self, row: CallRow, width: int, styles: ThemeStyles) -> Line:
        call = row.call
        values = dict(zip(COLUMNS, call_row(call, row.price), strict=True))
        values["BY"] = f"  {'│ ' * row.depth}{call.caller}"
        values["ENDING"] = f"↻{len(call.retries)} " * bool(call.retries) + call.ending
        look = {"done": styles.text, "failed": styles.error}.get(call.outcome, styles.warning)
        cells = _cells(values, self.size.width)
        segments = [column(text, size, look) for text, size in cells]
        if self.size.width < WIDE:
            segments[-1] = Segment(values["ENDING"], look)
        else:
            room = width - sum(segment.cell_length for segment in segments) - 3
            start, end = (
                (moment - row.turn.started) / (row.turn.seconds or 1) * room
                for moment in (call.started, call.ended or call.started)
            )
            gap = min(int(start), room - 1)
            segments.append(Segment(" " * gap + "▆" * max(round(end) - gap, 1), styles.primary))
        return Line(segments)

    def _message(self, turn: TurnRow) -> str:
        turns = self._conversation.transcript.turns
        return turns[turn.number - 1].text if turn.number <= len(turns) else ""

    def _matching(self, query: str, limit: int) -> list[OutlineRow]:
        rows = self._outline.rows()
        if not query:
            return rows
        found = {
            row
            for row in rows
            if isinstance(row, CallRow)
            and has_words(
                f"{self._message(row.turn)} {safe.line(' '.join(call_row(row.call, row.price)))}",
                query,
            )
        }
        shown = found | {row.turn for row in found}
        return [row for row in rows if row in shown]


def _cells(values: dict[str, str], width: int) -> list[tuple[str, int]]:
    """The text and width of each column that fits."""
    names = [(values["BY"], 16), (values["MODEL"], 17)] if width >= WIDE else [(values["BY"], 11)]
    figures = [(values[name].rjust(size), size) for name, size in _FIGURES.items()]
    return [*names, *figures, (values["ENDING"], 12)]
