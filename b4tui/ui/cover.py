"""A screen that covers the console, for reading."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen

from b4tui.core.text import one_line
from b4tui.ui.panel import View
from b4tui.ui.shell.key_bar import KeyBar
from b4tui.ui.widgets.bar import Bar


class Cover(ModalScreen[None]):
    DEFAULT_CSS = """
    Cover #title { background: $panel; }
    Cover > Vertical { background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "close")]

    def __init__(self, title: str, view: View) -> None:
        super().__init__()
        self._view = view
        self._heading = Bar(id="title")
        self._heading.show([(one_line(title), "bold")])

    def compose(self) -> ComposeResult:
        yield Vertical(self._heading, self._view, KeyBar())

    def on_mount(self) -> None:
        self.sync()
        self._view.enter()

    def sync(self) -> None:
        self._view.sync()
