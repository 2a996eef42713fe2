"""The Log panel: the runtime's output, and the events of the supervisor and the console."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text.characters import has_words
from b4tui.core.text.quantities import count
from b4tui.supervisor.reporting.log import LogLine
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.rendering.documents import ScreenRow
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap
from b4tui.ui.widgets.bar import Bar, joined
from b4tui.ui.widgets.filter_box import FilterBox
from b4tui.ui.widgets.line_view import LineView, Position

_ROLES = {"stdout": "muted", "stderr": "warning", "supervisor": "primary", "console": "accent"}
# In a narrower view, lines share a label above them, which leaves a traceback its width.
LABEL_BESIDE_FROM = 100
EMPTY = "Nothing yet. What the app prints shows here, with each start and reload."
B4_HIDES = "a b4 dev that you started hides the app's stderr"


def label(line: LogLine) -> str:
    return f"{time.strftime('%H:%M:%S', time.localtime(line.time))} {line.source:10}"


class LogLines(LineView):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[LogLine] = []

    def show(self, lines: list[LogLine]) -> None:
        if self.top is not None and self.top.entry < len(self.lines):
            serial = self.lines[self.top.entry].serial
            self.top = Position(bisect_left(lines, serial, key=lambda line: line.serial))
        self.lines = lines
        self.redraw()

    def entry_count(self) -> int:
        return len(self.lines)

    def part_count(self, entry: int) -> int:
        return 1

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        line, styles = self.lines[entry], ThemeStyles.of(self.app)
        ink, text = getattr(styles, _ROLES[line.source]), [Segment(line.text, styles.text)]
        if self.size.width >= LABEL_BESIDE_FROM:
            gutter = Segment(f" {label(line)} ", ink)
            blank = Segment(" " * len(gutter.text), styles.text)
            rows = wrap(text, self.size.width - len(gutter.text) - 1)
            return [ScreenRow((blank if n else gutter,), row) for n, row in enumerate(rows)]
        is_new = entry == 0 or label(self.lines[entry - 1]) != label(line)
        heading = [ScreenRow((Segment(f" {label(line)}", ink),), Strip([]))] if is_new else []
        bar = (Segment(" │ ", ink),)
        return heading + [ScreenRow(bar, row) for row in wrap(text, self.size.width - 4)]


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
        may_be_hidden = app and app.traits.run_by_b4 and self.model.connection.status.shared
        self._heading.show(
            joined(
                (count(len(self._lines.lines), "line"), "bold")
                if log.total
                else (EMPTY, "$foreground-muted"),
                (query and f"/{query}", "$text-accent"),
                (f"{dropped:,} older ones dropped" if dropped else "", "$foreground-muted"),
                (B4_HIDES if may_be_hidden else "", "$foreground-muted"),
            ),
            [
                ("following", "$foreground-muted")
                if self._lines.top is None
                else ("↓ f follows", "$text-accent")
            ],
        )

    def on_line_view_moved(self) -> None:
        self.refresh_bindings()
        self.sync()

    def is_idle_action(self, action: str) -> bool:
        return action == "search" and not self._runtime_log.total

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "follow":
            return self._lines.top is not None
        return action != "copy" or bool(self._lines.lines)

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
