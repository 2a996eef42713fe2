"""The shell around the panels."""

from __future__ import annotations

import asyncio
import gc
import signal
from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen

from b4tui.console.approvals.search import Waiting
from b4tui.console.model import ConsoleModel
from b4tui.core.text import one_line
from b4tui.ui.base import LiveScreen, ModelApp
from b4tui.ui.panel import OpenThread, Panel
from b4tui.ui.panels import PANELS
from b4tui.ui.shell.actions import KeyGroup, palette_commands
from b4tui.ui.shell.key_bar import KeyBar
from b4tui.ui.shell.status import RuntimeBanner, StatusLine, TabBar

NARROW_BELOW = 100


class ConsoleApp(ModelApp):
    TITLE = "b4tui"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (NARROW_BELOW, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f1", "help", "help", tooltip="Show all keys", priority=True),
        Binding(
            "ctrl+p", "command_palette", "commands", tooltip="List every action", priority=True
        ),
        *(
            # Priority, because a text area has its own use for some function keys.
            Binding(
                f"{entry.function_key},alt+{index + 1}",
                f"show_panel({index})",
                tooltip=f"Open the {entry.title} panel",
                show=False,
                priority=True,
            )
            for index, entry in enumerate(PANELS)
        ),
        Binding("ctrl+r", "reload", tooltip="Reload the app now, even mid-run", show=False),
        Binding("ctrl+q", "quit", "quit", tooltip="Quit", priority=True),
    ]

    def __init__(self, model: ConsoleModel, note: str = "") -> None:
        super().__init__(model)
        self.animation_level = "none"
        self._status = StatusLine(model)
        self._tabs = TabBar(model, note)
        self._banner = RuntimeBanner(model)
        self._key_bar = KeyBar()
        self._panels: dict[int, Panel] = {0: PANELS[0].create(model)}
        self._stage = Container(self._panels[0], id="stage")

    @property
    def panel(self) -> Panel:
        return self._panels[self._tabs.selected]

    def compose(self) -> ComposeResult:
        yield from (self._status, self._tabs, self._banner, self._stage, self._key_bar)

    def on_mount(self) -> None:
        self.panel.enter()
        self.sync()
        self.theme_changed_signal.subscribe(self, lambda _: self.request_frame())
        self.model.inbox.arrived.connect(self._announce)
        self.call_after_refresh(self._start)

    def sync(self) -> None:
        for part in (self._status, self._tabs, self._banner, self.panel, self._key_bar):
            part.sync()
        if isinstance(self.screen, LiveScreen):
            self.screen.sync()

    def key_groups(self) -> list[KeyGroup]:
        groups = [KeyGroup(title, widget) for title, widget in self.panel.key_groups()]
        return [*groups, KeyGroup("Everywhere", self)]

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        yield from palette_commands(self, self.key_groups())
        yield SystemCommand("Change the theme", "", self.action_change_theme)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return not (self.screen.is_modal and action in ("help", "show_panel", "command_palette"))

    def action_help(self) -> None:
        from b4tui.ui.shell.help import HelpScreen

        self.push_screen(HelpScreen(self.key_groups()))

    async def action_show_panel(self, index: int) -> None:
        if index not in self._panels:
            self._panels[index] = PANELS[index].create(self.model)
            await self._stage.mount(self._panels[index])
        self._tabs.selected = index
        self.clear_notifications()
        for panel in self._panels.values():
            panel.display = panel is self.panel
        self.sync()
        self.panel.enter()

    async def on_open_thread(self, message: OpenThread) -> None:
        self.model.threads.open(message.thread_id)
        await self.action_show_panel(0)

    def action_reload(self) -> None:
        self.model.connection.reload_now()

    def _announce(self, item: Waiting) -> None:
        in_sight = self.panel.shows_prompts_of(item.thread_id) and not self.screen.is_modal
        if not (in_sight and self.app_focus):
            self.bell()
        if not in_sight:
            title = item.title or one_line(item.thread_id)
            self.notify(f"“{title}” waits for you. F3 shows it.", severity="warning", markup=False)

    def _start(self) -> None:
        # What exists by now lasts for good, so the collector need never look at it again.
        gc.freeze()
        gc.enable()
        self.model.start()


async def run_console(model: ConsoleModel, note: str = "") -> None:
    """Show the console until it is quit or told to end. A crash is raised after that."""
    app = ConsoleApp(model, note)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, app.exit)
    try:
        await app.run_async()
    finally:
        await model.close()
    if app.crash is not None:
        raise app.crash
