"""Help and the palette, both made from the bindings, so that neither can fall behind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.widget import Widget


@dataclass(frozen=True)
class KeyGroup:
    title: str
    owner: Widget | App[None]

    @property
    def bindings(self) -> list[Binding]:
        """The ones that we explain with a tooltip, not those inherited from Textual."""
        ours = (kind for kind in type(self.owner).__mro__ if kind.__module__.startswith("b4tui."))
        declared = (binding for kind in ours for binding in vars(kind).get("BINDINGS", ()))
        return [binding for binding in declared if binding.tooltip]


def key_names(binding: Binding) -> str:
    """`ctrl+j,shift+enter` as `Ctrl+J, Shift+Enter`."""
    names = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "slash": "/"}
    names |= {"ctrl+underscore": "Ctrl+_", "shift+up": "Shift+↑", "shift+down": "Shift+↓"}
    names |= {"up": "↑", "down": "↓", "left": "←", "right": "→"}
    keys = binding.key.split(",")
    return ", ".join(key if len(key) == 1 else names.get(key, key.title()) for key in keys)


def palette_commands(app: App[None], groups: Iterable[KeyGroup]) -> Iterator[SystemCommand]:
    for group in groups:
        for binding in group.bindings:
            name = binding.action.partition("(")[0]
            # An answer to a prompt needs its own key, so that no slip in a list can approve.
            if name not in ("answer", "command_palette") and group.owner.check_action(name, ()):
                run = partial(app.run_action, binding.action, group.owner)
                yield SystemCommand(binding.tooltip, f"{group.title}: {key_names(binding)}", run)
