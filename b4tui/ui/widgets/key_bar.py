"""The footer of keys. Textual's own mounts a widget for each key at every change of focus."""

from __future__ import annotations

from textual.binding import Binding

from b4tui.ui.widgets.bar import Bar, Hint, key_hints

GAP = 2


def key_names(binding: Binding) -> str:
    """`ctrl+j,shift+enter` as `Ctrl+J, Shift+Enter`."""
    names = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "slash": "/"}
    names |= {"ctrl+underscore": "Ctrl+_", "shift+up": "Shift+↑", "shift+down": "Shift+↓"}
    names |= {"up": "↑", "down": "↓", "left": "←", "right": "→"}
    keys = binding.key.split(",")
    return ", ".join(key if len(key) == 1 else names.get(key, key.title()) for key in keys)


class KeyBar(Bar):
    DEFAULT_CSS = "KeyBar { background: $surface; }"

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.sync())

    def sync(self) -> None:
        local: dict[str, Hint] = {}
        shared: dict[str, Hint] = {}
        for node, binding, _, _ in self.screen.active_bindings.values():
            if binding.show and binding.description:
                name = key_names(binding).partition(", ")[0].replace("Ctrl+", "^")
                hint = name, binding.description, f"simulate_key('{binding.key}')"
                (shared if node is self.app else local).setdefault(binding.action, hint)
        last = sorted(shared.values(), key=lambda hint: (hint[0][0] == "^", hint[0]))
        hints, room = [*local.values()], self.size.width
        # The panel's own keys matter more than the palette's, and none is shown in part.
        if room and _width([*hints, *last]) > room:
            last = [hint for hint in last if hint[0] != "^P"]
        while room and hints and _width([*hints, *last]) > room:
            hints.pop()
        self.show(key_hints(*hints, gap=GAP), key_hints(*last, gap=GAP))

    def on_resize(self) -> None:
        self.sync()


def _width(hints: list[Hint]) -> int:
    return sum(len(key) + 1 + len(label) + GAP for key, label, _ in hints) - GAP
