"""A screen that covers the console, for reading."""

from __future__ import annotations

import time
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.screen import ModalScreen

from b4tui.core.text import safe
from b4tui.ui.widgets.bar import Bar, KeyBar
from b4tui.ui.widgets.key_guard import key_guard
from b4tui.ui.widgets.view import Box, View

NOTICE_S = 1.5
"""How long someone who looks at the keyboard may take to notice a new screen."""


class CoveringScreen(ModalScreen[None]):
    """A screen over the whole console. Help, the palette and the panels' keys work in it."""

    def key_groups(self) -> list[tuple[str, DOMNode]]:
        """As `Panel.key_groups`."""
        raise NotImplementedError


class ReadingScreen(CoveringScreen, Box):
    """Shows one view. If it comes up unasked just as the user starts to type, it closes."""

    DEFAULT_CSS = """
    ReadingScreen #title { background: $panel; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "close", tooltip="Close this screen")
    ]

    def __init__(self, title: str, view: View) -> None:
        super().__init__()
        self._box = None if key_guard(self).running_actions else self.app.focused
        self._shown_at = time.monotonic()
        self._view = view
        self._subject = title.partition(" · ")[0]
        self._heading = Bar(id="title")
        self._heading.show([(title, "bold")])

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._view, KeyBar())

    def on_mount(self) -> None:
        self.sync()
        self._view.enter()

    def key_groups(self) -> list[tuple[str, DOMNode]]:
        within = (self.focused or self._view).ancestors_with_self
        return [(safe.line(self._subject, 24), node) for node in within if node is not self.app]

    def intercept(self, event: events.Key | events.Paste) -> bool:
        from textual.widgets import TextArea  # The first frame imports this module.

        text = event.text if isinstance(event, events.Paste) else event.character or ""
        typed = isinstance(event, events.Paste) or event.is_printable
        if typed and isinstance(self._box, TextArea) and event.time - self._shown_at < NOTICE_S:
            self.dismiss()
            self._box.insert(text)
            return True
        return False

    def sync(self) -> None:
        self._view.sync()
