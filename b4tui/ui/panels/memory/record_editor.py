"""The form for a record. It stays open, with all that was typed, until a save succeeds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Label, TextArea

from b4tui.console.memory.record_form import fields_of, outdated_values, read_form
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Record
from b4tui.core.text import safe
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.dialogs import CANCEL, Form

WIDTH = 90

_AREAS = ("content", "data")
_HINTS = {"tags": "separated by commas", "expires": "never; or 2030-01-31, or +30d"}
_KEYS = (("^S", "save", "done"), ("Tab", "next", ""), CANCEL)


class Editor(Form[bool]):
    AUTO_FOCUS = "TextArea"
    DEFAULT_CSS = """
    Editor .dialog { overflow-y: auto; }
    Editor Horizontal { height: auto; }
    Editor Horizontal Label { width: 12; color: $foreground-muted; }
    Editor Horizontal Input { width: 1fr; margin-bottom: 0; padding: 0 1 !important; }
    Editor TextArea, Editor TextArea:focus {
        width: 1fr; height: auto; min-height: 2; max-height: 30vh;
        margin-bottom: 1; background: $surface;
    }
    Editor LiveText { margin-top: 1; }
    """

    def __init__(
        self,
        title: str,
        record: Record,
        save: Callable[[Record, Record], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._heading = f"{title} · {record.namespace}"
        self._record = record
        self._save = save
        self._shown = fields_of(record)
        self._fields = {name: _field(name, text) for name, text in self._shown.items()}
        self._status = DialogKeys()
        self._warned: tuple[str, dict[str, str]] | None = None
        self._saving = False

    def compose(self) -> ComposeResult:
        self._say("")
        with self.frame(self._heading) as frame:
            frame.styles.width = WIDTH
            for name, field in self._fields.items():
                yield Horizontal(Label(name), field)
            yield self._status

    def on_mount(self) -> None:
        content = self.query(TextArea).first()
        content.move_cursor(content.document.end)

    def on_input_submitted(self) -> None:
        self.focus_next()

    def action_cancel(self) -> None:
        if self._typed() == self._shown or self._insists("Esc again discards your changes."):
            self.finish(None)

    def action_done(self) -> None:
        if not self._saving:
            self._saving = True
            self.run_worker(self._try_saving())

    async def _try_saving(self) -> None:
        try:
            new = read_form(self._record, self._typed(), now_iso())
            if self._typed() == self._shown:
                self.finish(None)
            elif not (stale := outdated_values(self._record, new)) or self._insists(
                f'The agent is told only the content, which still says "{stale[0]}". '
                "Change it too, or save again."
            ):
                await self._save(self._record, new)
                self.finish(True)
        except B4Error as error:
            self._say(str(error), "$text-error")
        finally:
            self._saving = False

    def _typed(self) -> dict[str, str]:
        return {
            name: field.text if isinstance(field, TextArea) else field.value
            for name, field in self._fields.items()
        }

    def _insists(self, warning: str) -> bool:
        """Show the warning, and say whether the user has already had it for this same text."""
        insists, self._warned = self._warned == (warning, self._typed()), (warning, self._typed())
        self._say(warning, "$text-warning")
        return insists

    def _say(self, text: str, style: str = "") -> None:
        self._status.offer(*_KEYS, note=safe.line(text), style=style)


def _field(name: str, text: str) -> TextArea | Input:
    if name in _AREAS:
        return TextArea(text, compact=True, highlight_cursor_line=False)
    return Input(text, placeholder=_HINTS.get(name, ""), compact=True)
