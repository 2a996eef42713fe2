"""What a panel is, and `PANELS`, the list of them in the order of their tabs.

To add one, subclass `Panel` or `TabbedPanel` in a package of its own, and list it there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from b4tui.core.app.traits import NO_RULES_FOR_GRAPHS
from b4tui.ui.widgets.bar import Span
from b4tui.ui.widgets.tab_bar import TabBar
from b4tui.ui.widgets.view import View

if TYPE_CHECKING:
    from b4tui.console.session.console_model import ConsoleModel


@dataclass
class OpenThread(Message):
    """Show this thread in the Run panel. With None, show the current one."""

    thread_id: str | None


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


class AgentsOnlyPanel(Panel):
    """Stands in for a panel that has no effect in a LangGraph project, and says why."""

    DEFAULT_CSS = "AgentsOnlyPanel { padding: 1; color: $foreground-muted; }"

    def __init__(self, model: ConsoleModel, reason: str) -> None:
        super().__init__(model)
        self._reason = reason

    def render(self) -> str:
        return self._reason


class TabbedPanel(Panel):
    """A panel of several views. One shows at a time, and each is mounted when first shown."""

    DEFAULT_CSS = "TabbedPanel > TabBar { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "turn(1)", "next view", tooltip="Show the next view"),
        Binding("left", "turn(-1)", tooltip="Show the view before", show=False),
    ]

    def __init__(self, model: ConsoleModel, views: Sequence[View]) -> None:
        super().__init__(model)
        self.view = views[0]
        self._views = views
        self._tabs = TabBar("show_view")

    def titles(self) -> list[str]:
        raise NotImplementedError

    def note(self) -> Sequence[Span]:
        """The text to the right of the tabs."""
        return ()

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self.view)

    def enter(self) -> None:
        self.view.enter()

    def sync(self) -> None:
        self._tabs.relabel(self.titles(), self.note())
        self.view.sync()

    async def action_turn(self, step: int) -> None:
        await self.action_show_view((self._tabs.index + step) % len(self._views))

    async def action_show_view(self, index: int) -> None:
        view = self._views[index]
        if not view.is_attached:
            with self.app.batch_update():
                await self.mount(view, after=self.view)
        if not view.is_attached:  # Its screen has closed meanwhile.
            return
        self.view, self._tabs.index = view, index
        for other in self._views:
            other.display = other is view
        self.sync()
        self.enter()


@dataclass(frozen=True)
class PanelEntry:
    title: str
    function_key: str
    package: str
    """The package whose `panel` module has the class, such as `RunPanel` for "Run"."""
    badge: Callable[[ConsoleModel], int] = lambda _: 0
    """A count to show in the tab."""
    agents_only: str = ""
    """Why a LangGraph project has no use for the panel, if it has none."""

    def create(self, model: ConsoleModel) -> Panel:
        """Import the panel and make it. This waits for the first visit, to keep start-up short."""
        if self.agents_only and model.services.target.traits.lists_graphs:
            return AgentsOnlyPanel(model, self.agents_only)
        module = import_module(f"b4tui.ui.panels.{self.package}.panel")
        panel: Panel = getattr(module, f"{self.title}Panel")(model)
        return panel


_NO_CONTEXT = "A graph makes its own prompts, so a LangGraph project has no prompt files."
_NO_OUTPUTS = "A graph keeps its tools' results whole, so they are in its thread, under Run."

PANELS = (
    PanelEntry("Run", "f2", "run"),
    PanelEntry("Approvals", "f3", "approvals", lambda model: len(model.inbox.items)),
    PanelEntry("Rules", "f4", "rules", agents_only=NO_RULES_FOR_GRAPHS),
    PanelEntry("Memory", "f5", "memory", lambda model: model.candidates.count),
    PanelEntry("Context", "f6", "context", agents_only=_NO_CONTEXT),
    PanelEntry("Outputs", "f7", "outputs", agents_only=_NO_OUTPUTS),
    PanelEntry("Config", "f8", "config"),
    PanelEntry("Log", "f9", "log"),
    PanelEntry("Evals", "f10", "evals", lambda model: model.evals.failures),
)
