"""Text that is set on every frame, and repainted only when it differs. None of it is markup."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from b4tui.core.text import safe

KEY_GAP = 2

Span = tuple[str, str | Style]
Hint = tuple[str, str, str]
"""A key, what it does, and the action that a click on it runs."""


def joined(*spans: Span) -> list[Span]:
    """The spans that have text, with dots between."""
    dotted = [part for span in spans if span[0] for part in ((" · ", "$foreground-muted"), span)]
    return dotted[1:]


def clickable(action: str) -> Style:
    """A style whose click runs `action` on the widget, or the nearest ancestor that has it."""
    return Style.from_meta({"action": action})


def key_hints(*hints: Hint, gap: int = 3) -> list[Span]:
    spans: list[Span] = []
    for key, label, action in hints:
        click = clickable(action)
        spans += [(" " * gap, ""), (key, click + Style(bold=True)), (f" {label}", click)]
    return spans[1:]


class _Clickable(Widget):
    async def on_click(self, event: events.Click) -> None:
        if action := event.style.meta.get("action"):
            method = f"action_{action.partition('(')[0]}"
            owners = [node for node in self.ancestors_with_self if hasattr(node, method)]
            if owners:  # The style is that of the cell, which another widget may have drawn.
                await self.app.run_action(action, owners[0])


class Bar(_Clickable):
    """One row, with a left and a right side."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Bar { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._sides: tuple[Sequence[Span], Sequence[Span], str] = ((), (), "")

    def show(
        self,
        left: Sequence[Span],
        right: Sequence[Span] = (),
        keep: Literal["left", "right"] = "right",
    ) -> None:
        """Set the text. `keep` is the side that stays whole when both do not fit."""
        if (left, right, keep) != self._sides:
            self._sides = left, right, keep
            self.refresh()

    def render(self) -> Content:
        left, right = (
            Content.assemble(*((safe.cell(text), style) for text, style in side))
            for side in self._sides[:2]
        )
        width = self.size.width
        if self._sides[2] == "right" and right:
            left = left.truncate(max(1, width - right.cell_length - 2), ellipsis=True)
        gap = max(bool(right), width - left.cell_length - right.cell_length)
        return left + " " * gap + right


class LiveText(_Clickable):
    """A block of text, as high as it needs to be."""

    DEFAULT_CSS = "LiveText { height: auto; }"

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._shown = Content()

    def show(self, content: Content) -> None:
        if not content.is_same(self._shown):
            self._shown = content
            self.refresh(layout=True)

    def render(self) -> Content:
        shown = self._shown
        if safe.prose(shown.plain) == shown.plain:
            return shown
        edges = {edge for span in shown.spans for edge in (span.start, span.end)}
        return Content.assemble(*map(_safe_piece, shown.divide(sorted(edges))))


def _safe_piece(piece: Content) -> Content:
    """A piece with the same styles throughout, with its text made safe."""
    content = Content(safe.prose(piece.plain))
    for span in piece.spans:
        content = content.stylize(span.style)
    return content


def key_names(binding: Binding) -> str:
    """`ctrl+j,shift+enter` as `Ctrl+J, Shift+Enter`."""
    names = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "slash": "/"}
    names |= {"ctrl+underscore": "Ctrl+_", "shift+up": "Shift+↑", "shift+down": "Shift+↓"}
    names |= {"up": "↑", "down": "↓", "left": "←", "right": "→"}
    keys = binding.key.split(",")
    return ", ".join(key if len(key) == 1 else names.get(key, key.title()) for key in keys)


class KeyBar(Bar):
    """The footer of keys. Textual's own mounts a widget for each key at every change of focus."""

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
        if room and _hints_width([*hints, *last]) > room:
            last = [hint for hint in last if hint[0] != "^P"]
        while room and hints and _hints_width([*hints, *last]) > room:
            hints.pop()
        self.show(key_hints(*hints, gap=KEY_GAP), key_hints(*last, gap=KEY_GAP))

    def on_resize(self) -> None:
        self.sync()


def _hints_width(hints: list[Hint]) -> int:
    return sum(len(key) + 1 + len(label) + KEY_GAP for key, label, _ in hints) - KEY_GAP
