"""The list of threads, and what can be done to one."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.strip import Strip

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.thread_list import ThreadEntry
from b4tui.core.text.quantities import age
from b4tui.ui.rendering.documents import spread
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import LiveText
from b4tui.ui.widgets.row_list import RowList
from b4tui.ui.widgets.view import Box

MAX_INDENT = 4

_MARKS = {
    "running": ("● ", "primary"),
    "waiting": ("! ", "warning"),
    "cut short": ("✗ ", "error"),
    "idle": ("  ", "text"),
}


class _ThreadRow(NamedTuple):
    title: str
    state: str
    age: str
    current: bool
    depth: int


class ThreadList(RowList):
    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.entries: list[ThreadEntry] = []
        self._threads = model.threads
        self._in_view: list[_ThreadRow] = []

    @property
    def chosen(self) -> ThreadEntry | None:
        return self.entries[self.cursor] if self.entries else None

    def sync(self) -> None:
        if self.entries is not self._threads.entries:
            # The cursor stays on its thread when the order changes.
            chosen, self.entries = self.chosen, self._threads.entries
            self.set_length(len(self.entries))
            self.point_at(chosen.thread.thread_id if chosen else None)
        in_view = [self._row(index) for index in self.rows_in_view]
        if in_view != self._in_view:
            self._in_view = in_view
            self.refresh()

    def point_at(self, thread_id: str | None) -> None:
        ids = (entry.thread.thread_id for entry in self.entries)
        self.cursor = next((i for i, found in enumerate(ids) if found == thread_id), self.cursor)

    def draw_row(self, index: int, width: int, styles: ThemeStyles) -> Strip:
        if index == len(self.entries) - 1:
            self._threads.list_more()
        row = self._row(index)
        mark, role = _MARKS[row.state]
        title = Segment(row.title, styles.accent + Style(bold=True) if row.current else styles.text)
        branch = " " * (min(row.depth, MAX_INDENT) - 1) + "↳ " if row.depth else ""
        left = [Segment(f" {mark}", getattr(styles, role)), Segment(branch, styles.muted), title]
        return spread(left, [Segment(f"{row.age} ", styles.muted)], width)

    def _row(self, index: int) -> _ThreadRow:
        entry = self.entries[index]
        return _ThreadRow(
            entry.title or entry.thread.thread_id,
            self._threads.state_of(entry),
            age(entry.thread.updated_at),
            entry.thread.thread_id == self._threads.current.thread_id,
            entry.depth,
        )


class Sidebar(Box):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open the chosen thread"),
        Binding("slash", "filter", "search", tooltip="Search the threads"),
        Binding("r", "rename", "rename", tooltip="Rename the thread", id="rename"),
        Binding("d,delete", "delete", "delete", tooltip="Delete the thread", id="delete"),
        Binding("escape", "leave", "back"),
    ]

    class Left(Message):
        pass

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self._model = model
        self._threads = model.threads
        self._heading = LiveText()
        self._list = ThreadList(model)

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._list)

    def sync(self) -> None:
        threads = self._threads
        note = threads.problem
        if not note and threads.is_listed and not threads.entries:
            note = "Nothing matches." if threads.query else "Your first message starts one."
        self._heading.show(
            Content.assemble(
                ("Threads", "bold"),
                (f"  /{threads.query}" if threads.query else "", "$text-accent"),
                (note and f"\n\n{note}", "$text-error" if threads.problem else "$foreground-muted"),
            )
        )
        self._list.sync()

    def enter(self) -> None:
        self.add_class("-open")
        self._list.point_at(self._threads.current.thread_id)
        self._list.move_to(self._list.cursor)
        self.screen.set_focus(self._list)

    def is_idle_action(self, action: str) -> bool:
        return action == "filter" and not (self._threads.entries or self._threads.query)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action not in ("open", "rename", "delete") or self._target() is not None

    def action_open(self) -> None:
        if entry := self._list.chosen:
            self._threads.open(entry.thread.thread_id)
            self.post_message(self.Left())

    def action_leave(self) -> None:
        if self._threads.query:
            self._threads.filter("")
        else:
            self.post_message(self.Left())

    def action_filter(self) -> None:
        from b4tui.ui.widgets.filter_box import FilterBox

        self.enter()
        FilterBox.open(self._list, self._threads.query, self._threads.filter)

    def action_rename(self) -> None:
        from b4tui.ui.widgets.dialogs import Ask

        def rename(fields: dict[str, str]) -> None:
            if entry and fields["Title"]:
                self._threads.rename(entry.thread.thread_id, fields["Title"])

        if entry := self._target():
            Ask("Rename the thread", {"Title": entry.title}).open(rename)

    def action_delete(self) -> None:
        from b4tui.ui.widgets.dialogs import Confirm

        if entry := self._target():
            message = f"{entry.title or entry.thread.thread_id}\n\nIts history goes for good."
            Confirm("Delete this thread?", message, "delete").open(
                lambda _: self._model.services.spawn(self._threads.delete(entry.thread.thread_id))
            )

    def on_row_list_clicked(self) -> None:
        self.action_open()

    def _target(self) -> ThreadEntry | None:
        """The thread that an action is for: the chosen one, or from the palette the open one."""
        if self.has_focus_within:
            return self._list.chosen
        current = self._threads.current.thread_id
        return next((e for e in self._list.entries if e.thread.thread_id == current), None)
