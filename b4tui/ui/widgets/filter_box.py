"""A line to type a filter in, which is there only while it is being typed."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, cast

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

SEARCH_HINT = "Type to search"


class FilterBox(Input):
    DEFAULT_CSS = "FilterBox { margin: 0 1; width: 1fr; background: $surface; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "keep", "keep"),
        Binding("down", "keep", show=False),
        Binding("escape", "drop", "clear"),
    ]

    def __init__(self, over: Widget, text: str, on_change: Callable[[str], None]) -> None:
        super().__init__(text, placeholder=SEARCH_HINT, compact=True)
        self.cursor_blink = False
        self._over = over
        self._apply = on_change

    @classmethod
    def open(
        cls, over: Widget, text: str, on_change: Callable[[str], None], above: Widget | None = None
    ) -> None:
        """Open a filter box above `above`, or else `over`, which gets the focus back afterwards."""
        box, above = cls(over, text, on_change), above or over
        cast(Widget, above.parent).mount(box, before=above)
        # At once, or the first letters typed would be taken for keys of the list.
        over.screen.set_focus(box)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._apply(event.value)

    def on_blur(self) -> None:
        if self.app.app_focus:
            self.remove()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # In an empty box, ← and → still change the panel's view.
        return bool(self.value) or action not in ("cursor_left", "cursor_right")

    def action_keep(self) -> None:
        self.screen.set_focus(self._over)

    def action_drop(self) -> None:
        self._apply("")
        self.action_keep()
