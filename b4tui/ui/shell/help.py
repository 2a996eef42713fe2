"""Help and the palette, the two screens that list the table of actions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.shell.actions import BoundAction
from b4tui.ui.widgets.picker import Choice, Picker


def action_choice(action: BoundAction) -> Choice[BoundAction]:
    return Choice(action, action.command or action.group, action.binding.tooltip, action.keys)


def open_palette(app: App[None], actions: Sequence[BoundAction]) -> None:
    choices = [action_choice(action) for action in actions if action.binding.id != "commands"]
    Picker("Commands", choices, verb="run").open(lambda action: app.call_later(action.run))


class HelpScreen(ModalScreen[None]):
    AUTO_FOCUS = "VerticalScroll"
    CSS = "HelpScreen .dialog { width: 90; } HelpScreen Static { padding-right: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss"),
        Binding("f1", "dismiss", id="help"),
    ]

    def __init__(self, actions: Sequence[BoundAction]) -> None:
        super().__init__()
        self._actions = actions

    def compose(self) -> ComposeResult:
        styles = ThemeStyles.of(self.app)
        table = Table.grid(padding=(0, 2), expand=True)
        table.add_column(no_wrap=True)
        table.add_column(ratio=1)
        table.add_column(no_wrap=True)
        for title, actions in groupby(self._actions, lambda action: action.group):
            if table.row_count:
                table.add_row()
            table.add_row(Text(title, "bold"))
            for action in actions:
                keys, command = Text(f"  {action.keys}", styles.accent), action.command
                table.add_row(keys, Text(action.binding.tooltip), Text(command, styles.muted))
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys", "↑↓ scroll · Esc close"
            yield Static(table)
