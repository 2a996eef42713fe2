"""F1: every key of the open panel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.shell.actions import KeyGroup, key_names


class HelpScreen(ModalScreen[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,q", "dismiss")]

    def __init__(self, groups: Sequence[KeyGroup]) -> None:
        super().__init__()
        self._groups = groups

    def compose(self) -> ComposeResult:
        styles = ThemeStyles.of(self.app)
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        table.add_column()
        for index, group in enumerate(self._groups):
            if index:
                table.add_row()
            table.add_row(Text(group.title, "bold"))
            for binding in group.bindings:
                table.add_row(Text(f"  {key_names(binding)}", styles.accent), Text(binding.tooltip))
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys", "↑↓ scroll · Esc close"
            yield Static(table)
