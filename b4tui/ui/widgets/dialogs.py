"""Small questions to the user. None of their text is markup."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from b4tui.core.text import one_line, printable
from b4tui.ui.base import key_guard
from b4tui.ui.keys import PRESS_AGAIN
from b4tui.ui.widgets.bar import LiveText, key_hints

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Esc closes it with None."""

    DEFAULT_CSS = """
    Dialog Label { width: 100%; }
    Dialog Input { margin-bottom: 1; background: $surface; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]

    def frame(self, title: str) -> Vertical:
        frame = Vertical(classes="dialog")
        frame.border_title = Content(one_line(title))
        return frame

    def finish(self, result: T | None) -> None:
        """Keys that were already on their way may ask twice."""
        if self.is_active:
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.finish(None)


class Confirm(Dialog[bool]):
    """Only a `y` that was meant for it, or a click, says yes."""

    DEFAULT_CSS = """
    Confirm .dialog { border: round $warning; }
    Confirm LiveText { margin-top: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "press_yes"), Binding("n", "cancel")]

    def __init__(self, title: str, message: str, verb: str) -> None:
        super().__init__()
        self._heading = title
        self._message = message
        self._keys = key_hints(("y", verb, "yes"), ("n", "cancel", "cancel"))
        self._hint = LiveText()
        self._shown_at = time.monotonic()

    def compose(self) -> ComposeResult:
        self._hint.show(Content.assemble(*self._keys))
        with self.frame(self._heading):
            yield Label(Content(printable(self._message)))
            yield self._hint

    def action_press_yes(self) -> None:
        key_guard(self).decide(self, "y", self._shown_at, self._judged)

    def action_yes(self) -> None:
        self.finish(True)

    def _judged(self, meant: bool) -> None:
        if meant:
            self.action_yes()
        else:
            self._hint.show(Content.assemble(*self._keys, (f"   {PRESS_AGAIN}", "$text-warning")))


class Ask(Dialog[dict[str, str]]):
    """One line of text for each field. Enter moves on, and ends on the last."""

    AUTO_FOCUS = "Input"

    def __init__(self, title: str, fields: Mapping[str, str], note: str = "") -> None:
        super().__init__()
        self._heading = title
        self._note = note
        self._inputs = {name: Input(value, compact=True) for name, value in fields.items()}

    def compose(self) -> ComposeResult:
        hint = LiveText()
        keys = key_hints(("Enter", "done", "done"), ("Esc", "cancel", "cancel"))
        hint.show(Content.assemble(*keys))
        with self.frame(self._heading):
            if self._note:
                yield Label(Content.styled(f"{printable(self._note)}\n", "$foreground-muted"))
            for name, field in self._inputs.items():
                yield Label(Content(one_line(name)))
                yield field
            yield hint

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is list(self._inputs.values())[-1]:
            self.action_done()
        else:
            self.focus_next()

    def action_done(self) -> None:
        self.finish({name: field.value.strip() for name, field in self._inputs.items()})
