"""The first frame, which shows in place of the console while the rest is imported and mounted.

The app holds every key until then, and this echoes the typing among them. The real composer gets
the keys themselves, so they do there just what they would have done later.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from textual import events
from textual.app import ComposeResult
from textual.content import Content

from b4tui.core.text import safe
from b4tui.ui.shell.status import opening_status
from b4tui.ui.widgets.bar import Bar, LiveText
from b4tui.ui.widgets.tab_bar import TabBar
from b4tui.ui.widgets.view import Box

CHAT_PLACEHOLDER = "Message, or / for commands"
ECHOED_CHARS = 400


class FirstFrame(Box):
    DEFAULT_CSS = """
    FirstFrame {
        & > Bar { background: $panel; }
        & > TabBar { background: $surface; }
        & > LiveText {
            dock: bottom;
            max-height: 9;
            margin-bottom: 1;
            padding: 0 1;
            border-top: solid $foreground 15%;
        }
        &.-beside-threads > LiveText { margin: 0 0 1 30; }
    }
    """

    def __init__(self, name: str, tabs: Sequence[str], *, beside_threads: bool) -> None:
        super().__init__(classes="-beside-threads" if beside_threads else "")
        self._status, self._tabs, self._composer = Bar(), TabBar("show_panel"), LiveText()
        self._status.show(opening_status(name))
        self._tabs.relabel(tabs)
        self.echo(())

    def compose(self) -> ComposeResult:
        yield from (self._status, self._tabs, self._composer)

    def echo(self, held: Iterable[events.Key | events.Paste]) -> None:
        mark = "❯ ", "bold $text-accent"
        if text := safe.prose(_typed(held), ECHOED_CHARS):
            self._composer.show(Content.assemble(mark, text, (" ", "reverse")))
        else:
            self._composer.show(Content.assemble(mark, (CHAT_PLACEHOLDER, "$foreground-muted")))


def _typed(held: Iterable[events.Key | events.Paste]) -> str:
    """The text before the first key that is not typing, after which it may go elsewhere."""
    text = ""
    for event in held:
        if isinstance(event, events.Paste):
            text += event.text
        elif event.key == "backspace":
            text = text[:-1]
        elif event.is_printable:
            text += event.character or ""
        else:
            break
    return text
