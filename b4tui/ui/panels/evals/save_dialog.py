"""The dialog that saves a thread as an eval."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Iterator
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Label

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.evals.proposal import Proposal, Tick
from b4tui.console.evals.saving import (
    EvalExistsError,
    propose_eval,
    require_own_runtime,
    save_eval,
)
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.core.evals.file_names import slug
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.rendering.documents import Line
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.dialogs import CANCEL, Confirm, Form
from b4tui.ui.widgets.item_list import ItemList
from b4tui.ui.widgets.row_list import RowList

NAME_WORDS = 6
ROW_CHARS = 200
OTHER_ROWS = 14
"""What the screen needs besides the list: margins, the frame, the name, a note and the keys."""
_USER_HEADING = "The caller's values to save"
_RUN_HEADING = "Really run in each replay, side effects included"

TickRow = Tick | str
"""A box, or the heading of those that follow."""


class SaveEvalDialog(Form[None]):
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = "SaveEvalDialog DialogKeys { margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "done", priority=True),
        Binding("space", "tick"),
        Binding("down", "app.focus_next"),
    ]

    def __init__(self, model: ConsoleModel, conversation: Conversation) -> None:
        require_own_runtime(model.services.target)
        super().__init__()
        self._model = model
        self._conversation = conversation
        self._proposal: Proposal | None = None
        self._work = LatestTask(model.services)
        words = slug(safe.line(conversation.title)).split("-")[:NAME_WORDS]
        self._name_field = Input("-".join(words), compact=True)
        self._list: ItemList[TickRow] = ItemList(_draw, _identity)
        self._footer = DialogKeys()

    def compose(self) -> ComposeResult:
        with self.frame("Save as an eval"):
            yield from (Label("Name"), self._name_field, self._list, self._footer)

    def on_mount(self) -> None:
        self._work.start(self._read)
        self.sync()

    def on_unmount(self) -> None:
        self._work.cancel()

    def sync(self) -> None:
        room = max(self.app.size.height - OTHER_ROWS, 1)
        self._list.styles.height = min(self._list.length, room)
        keys = [CANCEL]
        if self._work.busy:
            note = "Checking it with one replay…" if self._proposal else "Reading the thread…"
            style = "$foreground-muted"
        else:
            note, style = self._work.problem, "$text-error"
            if self._proposal:
                move = ("Space", "tick", "tick") if self._list.has_focus else ("Tab", "boxes", "")
                keys = [("Enter", "save", "done"), move, *keys]
        self._footer.offer(*keys, note=note, style=style)

    def on_descendant_focus(self) -> None:
        self.sync()

    def on_row_list_clicked(self, _: RowList.Clicked) -> None:
        self.action_tick()

    def action_tick(self) -> None:
        tick = self._list.chosen
        if self._proposal and isinstance(tick, Tick) and not self._work.busy:
            tick.ticked = not tick.ticked
            self._list.show(list(_rows(self._proposal)))
            self.sync()

    def action_done(self, replace: bool = False) -> None:
        if (proposal := self._proposal) and not self._work.busy:
            self._work.start(lambda: self._save(proposal, replace))
            self.sync()

    async def _read(self) -> None:
        self._proposal = await propose_eval(
            self._model.services, self._conversation.thread_id or ""
        )
        self._list.show(await asyncio.to_thread(list, _rows(self._proposal)))
        self._list.move_to(1)

    async def _save(self, proposal: Proposal, replace: bool) -> None:
        target, name = self._model.services.target, self._name_field.value
        try:
            saved = await save_eval(target, proposal, name, replace=replace)
        except EvalExistsError as error:
            self.app.call_later(self._ask_to_replace, error.file)
            return
        next_step = with_user_keys("F10 runs it.")
        message = "\n".join([f"Saved {saved.file}. {next_step}", *saved.notes])
        timeout = 15 if saved.notes else 5
        self.app.notify(
            message, severity="information" if saved.passed else "warning", timeout=timeout
        )
        self._model.evals.forget(saved.file)
        self.app.call_later(self.finish, None)

    def _ask_to_replace(self, file: str) -> None:
        question = Confirm("Replace this eval?", f"{file} exists already.", "replace")
        question.open(lambda _: self.action_done(replace=True))


def _rows(proposal: Proposal) -> Iterator[TickRow]:
    heading = ""
    for tick in proposal.offered:
        wanted = _USER_HEADING if tick.kind in ("user", "caller") else _RUN_HEADING
        if tick.turn is not None:
            wanted = f"Expect of turn {tick.turn.number}: {_brief(tick.turn.input)}"
        if wanted != heading:
            yield (heading := wanted)
        yield tick


def _identity(row: TickRow) -> Hashable:
    return row


def _draw(row: TickRow, width: int, styles: ThemeStyles) -> Line:
    if isinstance(row, str):
        return Line([Segment(row, styles.primary)])
    indent = "      " if row.kind in ("args", "result") else "  "
    shown = "" if row.kind in ("run", "call") else _brief(row.value)
    return Line(
        [
            Segment(f"{indent}[{'x' if row.ticked else ' '}] ", styles.accent),
            Segment(f"{row.label} ", styles.text if row.ticked else styles.muted),
            Segment(shown, styles.muted),
        ]
    )


def _brief(value: object) -> str:
    return safe.line(value if isinstance(value, str) else dump_json(value), ROW_CHARS)
