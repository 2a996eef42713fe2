"""Help and the command palette. Both are made from the bindings, so neither falls behind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import key_names


@dataclass(frozen=True)
class KeyGroup:
    title: str
    owner: Widget | App[None]

    @property
    def bindings(self) -> list[Binding]:
        """The owner's bindings that have a tooltip, less those inherited from Textual."""
        ours = (kind for kind in type(self.owner).__mro__ if kind.__module__.startswith("b4tui."))
        declared = (binding for kind in ours for binding in vars(kind).get("BINDINGS", ()))
        return [binding for binding in declared if binding.tooltip]


def palette_commands(app: App[None], groups: Iterable[KeyGroup]) -> Iterator[SystemCommand]:
    for group in groups:
        for binding in group.bindings:
            name = binding.action.partition("(")[0]
            # An answer to a prompt needs its own key, so that no slip in a list can approve.
            if name not in ("answer", "command_palette") and group.owner.check_action(name, ()):
                run = partial(app.run_action, binding.action, group.owner)
                yield SystemCommand(binding.tooltip, f"{group.title}: {key_names(binding)}", run)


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
