"""What a panel is. To add one, subclass `Panel` and list it in `b4tui.ui.panels.panel_list`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

from textual.message import Message
from textual.widget import Widget

from b4tui.console.session.console_model import ConsoleModel


@dataclass
class OpenThread(Message):
    """Show this thread in the Run panel."""

    thread_id: str


class View(Widget):
    """A part of the screen that follows the model."""

    DEFAULT_CSS = "View { height: 1fr; }"

    def sync(self) -> None:
        """Show the model as it is now. Called at most once a frame, while this is in view."""

    def enter(self) -> None:
        """Take the focus."""
        self.focus()


class Panel(View):
    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.model = model

    def show_streamed(self) -> None:
        """Called in place of `sync` when only a transcript's text has grown."""

    def shows_prompts_of(self, thread_id: str) -> bool:
        return False

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        """The widgets whose own bindings go into help and the palette, each with a heading."""
        return ()


class BrokenPanel(Panel):
    DEFAULT_CSS = "BrokenPanel { padding: 1 2; }"

    def render(self) -> str:
        return "This panel failed, and the Log panel says how. Its key opens it afresh."


@dataclass(frozen=True)
class PanelEntry:
    title: str
    function_key: str
    package: str
    """Its `panel` module has the class, named after the title."""
    badge: Callable[[ConsoleModel], int] = lambda _: 0
    """A count to show in the tab."""

    def create(self, model: ConsoleModel) -> Panel:
        """Imported only now, on the first visit, so that start-up does not wait for it."""
        module = import_module(f"b4tui.ui.panels.{self.package}.panel")
        panel: Panel = getattr(module, f"{self.title}Panel")(model)
        return panel
