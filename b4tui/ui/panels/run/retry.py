"""Choosing and editing the messages to send again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Label

from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import refuse_masks
from b4tui.ui.panels.run.composer import Composer
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.dialogs import CANCEL, Form

SEPARATOR = "--- next message ---"


class RetryDialog(Form[list[str]]):
    AUTO_FOCUS = "Composer"
    DEFAULT_CSS = """
    RetryDialog Composer, RetryDialog Composer:focus {
        height: auto; min-height: 3; max-height: 50vh; margin-bottom: 1; background: $surface;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "toggle_all", priority=True)]

    def __init__(self, messages: Sequence[str], note: str = "") -> None:
        super().__init__()
        self._note = note
        self._first, *self._later = messages
        self._all = False
        self._composer = Composer(())
        self._hint = DialogKeys()

    def compose(self) -> ComposeResult:
        with self.frame("Retry in a new thread"):
            if self._note:
                yield Label(Content.styled(f"{self._note}\n", "$foreground-muted"))
            yield from (self._composer, self._hint)

    def on_mount(self) -> None:
        self._show([self._first])

    def action_toggle_all(self) -> None:
        first, *later = self._messages() or [""]
        self._later = later if self._all else self._later
        self._all = not self._all
        self._show([first, *self._later] if self._all else [first])

    def action_done(self) -> None:
        try:
            refuse_masks(self._composer.text)
        except B4Error as error:
            self.notify(str(error), severity="error")
        else:
            self.finish(self._messages() or None)

    def on_composer_submitted(self) -> None:
        self.action_done()

    def _messages(self) -> list[str]:
        return [text for text in self._composer.text.split(f"\n{SEPARATOR}\n") if text.strip()]

    def _show(self, messages: Sequence[str]) -> None:
        self._composer.put(f"\n{SEPARATOR}\n".join(messages))
        other = "only the first" if self._all else f"all {len(self._later) + 1:,} messages"
        toggle = [("Tab", other, "toggle_all")] * bool(self._later)
        self._hint.offer(("Enter", "send", "done"), *toggle, CANCEL)
