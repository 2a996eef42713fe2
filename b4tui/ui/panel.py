"""What a panel is. To add one, subclass `Panel` and list it in `b4tui.ui.panels`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textual.widget import Widget

from b4tui.console.model import ConsoleModel


class Panel(Widget):
    DEFAULT_CSS = "Panel { height: 1fr; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.model = model

    def sync(self) -> None:
        """Show the model as it is now. Called at most once a frame, while the panel is in view."""

    def enter(self) -> None:
        """Take the focus."""
        self.focus()

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        """The widgets whose own bindings go into help and the palette, each with a heading."""
        return ()


@dataclass(frozen=True)
class PanelEntry:
    title: str
    function_key: str
    create: Callable[[ConsoleModel], Panel]
    """Called on the first visit. It imports the panel, so that start-up does not."""
    badge: Callable[[ConsoleModel], int] = lambda _: 0
    """A count to show in the tab."""
