"""Small questions to the user. None of their text is markup."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, TextArea

from b4tui.core.text import safe
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.key_guard import BURST_GAP_S, PRESS_AGAIN, REPEAT_S, WORD_GAP_S, key_guard

T = TypeVar("T")

TAB_FIRST = "Tab to answer"
CANCEL = ("Esc", "cancel", "cancel")


class Dialog(ModalScreen[T | None]):
    """A question that text typed for something else cannot answer. Esc closes it with None.

    A dialog that comes up over a text box, other than by a command, is locked: what is typed still
    goes to that box, until Tab or a click. Typing at a dialog that has no field locks it too.
    """

    DEFAULT_CSS = """
    Dialog Label { width: 100%; }
    Dialog Input { margin-bottom: 1; background: $surface; }
    Dialog .dialog { border-subtitle-style: bold; }
    Dialog.-locked Input > .input--cursor { background: $surface; color: $foreground; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]

    def __init__(self, answers: Mapping[str, Callable[[], None]] | None = None) -> None:
        """In a dialog with no field, `answers` maps each answering letter to its action."""
        super().__init__()
        self._answers = answers or {}
        self._guard = key_guard(self)
        focused = self.app.focused
        self._box = focused if isinstance(focused, Input | TextArea) else None
        self._frame = Vertical(classes="dialog")
        self._shown_at = time.monotonic()
        self._after_enter = self._guard.last_key == "enter"
        self._letters = ""
        """The answering letters pressed in vain so far. They are text if other text follows."""
        self._locked = False
        self.set_locked(self._box is not None and not self._guard.running_actions)

    def set_locked(self, locked: bool) -> None:
        self._locked = locked
        self.set_class(locked, "-locked")
        typing = " · what you type still goes to your text" if self._box is not None else ""
        self._frame.border_subtitle = TAB_FIRST + typing if locked else ""

    def frame(self, title: str) -> Vertical:
        self._frame.border_title = Content(safe.line(title))
        return self._frame

    def open(self, then: Callable[[T], object]) -> None:
        """Show the dialog. `then` gets the answer, and is not called if it is cancelled."""

        def closed(answer: T | None) -> None:
            if answer is not None:
                then(answer)

        self.app.push_screen(self, closed)

    def finish(self, result: T | None) -> None:
        """Close with this result, only once: keys already on their way may call this again."""
        if self.is_active:
            self.dismiss(result)

    def intercept(self, event: events.Key | events.Paste) -> bool:
        key = event.key if isinstance(event, events.Key) else ""
        text = _text_of(event)
        if key == "tab" and self._locked:
            self.set_locked(False)
        elif key in self._answers and not self._locked:
            self._press(key)
        elif self._locked and (text or key == "backspace"):
            self._type_beneath(text)
        elif self._answers and text and key != "enter" and key not in self.active_bindings:
            self.set_locked(True)
            self._type_beneath(self._letters + text)
            self._letters = ""
        else:
            return False
        return True

    def on_click(self) -> None:
        self.set_locked(False)

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, Input | TextArea):
            self.focused.cursor_blink = False  # It is all that shows which field has the focus.

    def on_click_ignored(self) -> None:
        self._frame.border_subtitle = PRESS_AGAIN

    def action_cancel(self) -> None:
        self.finish(None)

    def _press(self, key: str) -> None:
        def judged(meant: bool) -> None:
            if meant:
                self._answers[key]()
            elif not self._locked:
                self._frame.border_subtitle = PRESS_AGAIN

        self._letters += key
        # So soon after the key that opened the dialog, both may be the start of a word.
        early = time.monotonic() - self._shown_at < REPEAT_S
        self._guard.decide(self, key, self._shown_at, judged, WORD_GAP_S if early else BURST_GAP_S)

    def _type_beneath(self, text: str) -> None:
        """Type into the text box below the dialog. An empty `text` is Backspace."""
        box = self._box
        if isinstance(box, TextArea) and self._after_enter:  # What follows Enter is a new line.
            self._after_enter = False
            box.move_cursor(box.document.end)
            box.insert("\n")
        if box is not None and not text:
            box.action_delete_left()
        elif isinstance(box, TextArea):
            box.insert(text)
        elif box is not None:
            box.insert_text_at_cursor(text.replace("\n", " "))


class Confirm(Dialog[bool]):
    """A yes-or-no question. Only a `key` that was meant for it, or a click, says yes."""

    DEFAULT_CSS = "Confirm LiveText { margin-top: 1; }"

    def __init__(self, title: str, message: str, verb: str, key: str = "y") -> None:
        super().__init__({key: self.action_yes, "n": self.action_cancel})
        self._heading = title
        self._message = message
        self._keys = DialogKeys((key, verb, "yes"), ("n", "cancel", "cancel"))

    def compose(self) -> ComposeResult:
        with self.frame(self._heading):
            yield from (Label(Content(safe.prose(self._message))), self._keys)

    def action_yes(self) -> None:
        self.finish(True)


class Form(Dialog[T]):
    """A dialog with fields. Ctrl+S ends it from any field, as `action_done` does."""

    # With priority, this would overtake the letters that a field has yet to take.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "done")]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return not (action == "done" and self._locked)


class Ask(Form[dict[str, str]]):
    """A form with one line of text for each field. Enter moves on, and ends on the last."""

    AUTO_FOCUS = "Input"

    def __init__(self, title: str, fields: Mapping[str, str], note: str = "") -> None:
        super().__init__()
        self._heading = title
        self._note = note
        self._inputs = {name: Input(value, compact=True) for name, value in fields.items()}

    def compose(self) -> ComposeResult:
        with self.frame(self._heading):
            if self._note:
                yield Label(Content.styled(f"{safe.prose(self._note)}\n", "$foreground-muted"))
            for name, field in self._inputs.items():
                yield Label(Content(safe.line(name)))
                yield field
            if len(self._inputs) > 1:
                yield DialogKeys(("^S", "done", "done"), ("Tab", "next", ""), CANCEL)
            else:
                yield DialogKeys(("Enter", "done", "done"), CANCEL)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is list(self._inputs.values())[-1]:
            self.action_done()
        else:
            self.focus_next()

    def action_done(self) -> None:
        self.finish({name: field.value.strip() for name, field in self._inputs.items()})


def ask_file(title: str, name: str, then: Callable[[Path], object], note: str = "") -> None:
    """Ask where to write a file, with `name` as the suggestion."""

    def named(fields: dict[str, str]) -> None:
        if fields["File"]:
            # Unlike `Path.expanduser`, this leaves an unknown `~user` as it is.
            then(Path(os.path.expanduser(fields["File"])))  # noqa: PTH111

    Ask(title, {"File": name}, note).open(named)


def _text_of(event: events.Key | events.Paste) -> str:
    if isinstance(event, events.Paste):
        return event.text
    if event.key in ("enter", "ctrl+j", "shift+enter"):
        return "\n"
    return event.character or "" if event.is_printable else ""
