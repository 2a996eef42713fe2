"""Text that is set on every frame, and repainted only when it differs. None of it is markup."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Literal, Protocol, runtime_checkable

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.geometry import Offset, Region
from textual.message import Message
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from b4tui.core.text import safe
from b4tui.ui.key_names import current_keys, key_name
from b4tui.ui.widgets.key_guard import REPEAT_S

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
    """Runs the action that was under the pointer when the button went down.

    The text may differ by the time that it comes up, because the press moves the focus.
    """

    _pressed: events.MouseDown | None = None

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._pressed = event

    async def on_click(self, event: events.Click) -> None:
        pressed, self._pressed = self._pressed, None
        if pressed is None or not (action := pressed.style.meta.get("action")):
            return
        stayed = pressed.screen_offset == event.screen_offset
        if (stayed or action == event.style.meta.get("action")) and self._was_aimed(pressed):
            method = f"action_{action.partition('(')[0]}"
            owners = [node for node in self.ancestors_with_self if hasattr(node, method)]
            if owners:  # The style is that of the cell, which another widget may have drawn.
                await self.app.run_action(action, owners[0])

    def _was_aimed(self, pressed: events.MouseDown) -> bool:
        return True


class ClickIgnored(Message):
    """A click hit a row that had only just moved there."""


class _Guarded(_Clickable):
    """For a row in which a click can approve something. It takes none just after it has moved.

    Rows move when a notice comes or goes, and the click was then aimed at what was there before.
    """

    _place: Offset | None = None
    _moved_at = 0.0

    def render_lines(self, crop: Region) -> list[Strip]:
        self._note_place()  # Textual has no event for a move.
        return super().render_lines(crop)

    def _note_place(self) -> None:
        place = self.region.bottom_left
        if self._place not in (None, place):
            self._moved_at = time.monotonic()
        self._place = place

    def _was_aimed(self, pressed: events.MouseDown) -> bool:
        self._note_place()
        if pressed.time - self._moved_at < REPEAT_S:
            self.post_message(ClickIgnored())
            return False
        return True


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


class AnswerBar(Bar, _Guarded):
    """A row of keys that answer a question."""


class DialogKeys(LiveText, _Guarded):
    """The last rows of every dialog: what it has to say, if anything, and then its keys."""

    def __init__(self, *hints: Hint) -> None:
        super().__init__()
        self.offer(*hints)

    def offer(self, *hints: Hint, note: str = "", style: str = "") -> None:
        self.show(Content.assemble((note and f"{note}\n", style), *key_hints(*hints)))


@runtime_checkable
class HasIdleActions(Protocol):
    """A widget with keys that the key bar leaves out while they have nothing to act on.

    Unlike those that `check_action` turns off, they still work. So an undo can say why it does
    nothing, and the letters typed after a `/` are never taken for keys.
    """

    def is_idle_action(self, action: str) -> bool: ...


class KeyBar(AnswerBar):
    """The footer of keys. Textual's own mounts a widget for each key at every change of focus."""

    DEFAULT_CSS = "KeyBar { background: $surface; }"

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.sync())

    def sync(self) -> None:
        local: dict[str, Hint] = {}
        active = self.screen.active_bindings.values()
        for node, binding, enabled, _ in sorted(active, key=lambda each: -len(each.node.ancestors)):
            works = enabled and binding.show and node is not self.app
            if works and self._is_of_use(node, binding) and (hint := _hint(binding)):
                local.setdefault(binding.action, hint)
        # Not from the active bindings, which leave out the app's under a covering screen.
        shared = {
            binding.id: hint
            for binding in self.app.BINDINGS
            if isinstance(binding, Binding) and (hint := _hint(binding))
        }
        hints, room = [*local.values()], self.size.width
        # The panel's own keys matter more than the palette's, and none is shown in part.
        if room and _hints_width([*hints, *shared.values()]) > room:
            shared.pop("commands", None)
        while room and hints and _hints_width([*hints, *shared.values()]) > room:
            hints.remove(next((hint for hint in hints[::-1] if hint[0] != "Esc"), hints[-1]))
        self.show(key_hints(*hints, gap=KEY_GAP), key_hints(*shared.values(), gap=KEY_GAP))

    def on_resize(self) -> None:
        self.sync()

    def _is_of_use(self, owner: DOMNode, binding: Binding) -> bool:
        box = self.screen.focused
        if binding.key == "slash" and box is not None and box.check_consume_key("slash", "/"):
            return False  # Textual leaves out every other key that a text box would type.
        return not (isinstance(owner, HasIdleActions) and owner.is_idle_action(binding.action))


def _hint(binding: Binding) -> Hint | None:
    if not (binding.description and (keys := current_keys(binding))):
        return None
    name = key_name(keys[0]).replace("Ctrl+", "^")
    return name, binding.description, f"simulate_key('{keys[0]}')"


def _hints_width(hints: list[Hint]) -> int:
    return sum(len(key) + 1 + len(label) + KEY_GAP for key, label, _ in hints) - KEY_GAP
