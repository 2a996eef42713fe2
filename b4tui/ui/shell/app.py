"""The console's app: the status line, the tabs, the panels, and the keys that work everywhere."""

from __future__ import annotations

import asyncio
import gc
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from platformdirs import user_config_path
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widget import Widget

from b4tui.console.session.preferences import SavedPreferences
from b4tui.console.session.target import Target
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import write_new
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.key_names import NO_KEY, use_keymap, with_user_keys
from b4tui.ui.panels.base_panel import PANELS, BrokenPanel, OpenThread, Panel
from b4tui.ui.shell.base_app import ModelApp
from b4tui.ui.shell.first_frame import FirstFrame
from b4tui.ui.shell.status import NARROW_BELOW, RuntimeBanner, StatusLine, is_narrow
from b4tui.ui.widgets.bar import KeyBar
from b4tui.ui.widgets.reading_screen import CoveringScreen
from b4tui.ui.widgets.tab_bar import TabBar, counted
from b4tui.ui.widgets.view import Box

if TYPE_CHECKING:
    from b4tui.console.threads.approval_inbox import WaitingRequest
    from b4tui.ui.shell.actions import BoundAction

CONFIRM_S = 2
KEYMAP_FAULT_S = 30
# How long a thread may keep the GIL from one that waits. At the default 5 ms, keys would lag.
SWITCH_S = 0.001
SWITCH_WHILE_IMPORTING_S = 0.0001
NOTICE_S = 20
# Each row that Textual draws is some fifteen objects. At the default threshold of 700, opening one
# screen can set off a full collection, which takes longer than the drawing.
GC_THRESHOLDS = 10_000, 3, 6


class MainScreen(Screen[object], Box):
    # The app's own would apply to every dialog too, which would then be styled twice as it opens.
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (NARROW_BELOW, "-wide")]  # noqa: RUF012


class ConsoleApp(ModelApp):
    TITLE = "b4tui"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        # Priority makes a key work over a text area, which has uses of its own, and in a dialog.
        Binding("f1", "help", "help", tooltip="Show all keys", priority=True, id="help"),
        Binding(
            "ctrl+p",
            "palette",
            "commands",
            tooltip="List the commands",
            priority=True,
            id="commands",
        ),
        *(
            Binding(
                f"{entry.function_key},alt+{index + 1}",
                f"show_panel({index})",
                tooltip=f"Open the {entry.title} panel",
                priority=True,
                id=entry.package,
            )
            for index, entry in enumerate(PANELS)
        ),
        Binding("ctrl+r", "reload", tooltip="Reload the app now, even mid-run", id="reload"),
        Binding("alt+h", "set_header", tooltip="Set a request header", priority=True, id="header"),
        Binding("alt+a", "call_as", tooltip="Call as a saved identity", priority=True, id="as"),
        Binding("alt+w", "sandbox_shell", tooltip="Open a shell in the sandbox", id="shell"),
        Binding(
            "alt+s",
            "save_copy",
            tooltip="Save the last copy to a file",
            priority=True,
            id="save-copy",
        ),
        Binding(NO_KEY, "change_theme", tooltip="Change the theme", id="theme"),
        Binding(
            "ctrl+z", "suspend_process", tooltip="Suspend; fg returns", priority=True, id="suspend"
        ),
        Binding("ctrl+c", "interrupt", tooltip="Copy a selection; else, twice, quit"),
        Binding("ctrl+q", "quit", "quit", tooltip="Quit", priority=True, id="quit"),
    ]

    def __init__(
        self,
        target: Target,
        route: str | None = None,
        thread_id: str | None = None,
        note: str = "",
        notice: str = "",
    ) -> None:
        """Only what the first frame needs. `_open` makes the model and its widgets."""
        super().__init__()
        self.animation_level = "none"
        saved = SavedPreferences()
        if (theme := saved.get("theme", self.theme)) in self.available_themes:
            self.theme = theme
        self._wanted = target, route, thread_id
        self._starts_narrow = shutil.get_terminal_size().columns < NARROW_BELOW
        self._first_frame = FirstFrame(
            target.name,
            [entry.title for entry in PANELS],
            beside_threads=saved.get("show threads", True) and not self._starts_narrow,
        )
        self._note, self._notice = note, notice
        self._quits_until = 0.0
        self._quit_question: Screen[bool | None] | None = None
        self._panels: dict[int, Panel] = {}

    @property
    def panel(self) -> Panel:
        return self._panels[self._tabs.index]

    def get_default_screen(self) -> Screen[object]:
        """The main screen, given its width's class at once so that no widget is styled twice."""
        return MainScreen(id="_default", classes="-narrow" if self._starts_narrow else "-wide")

    def compose(self) -> ComposeResult:
        yield self._first_frame

    def on_mount(self) -> None:
        self.call_after_refresh(self.run_worker, self._open)

    def echo_held(self, held: Iterable[events.Key | events.Paste]) -> None:
        self._first_frame.echo(held)

    async def close_model(self) -> None:
        if hasattr(self, "model"):  # The app may have ended at its first frame.
            await self.model.close()

    def sync(self) -> None:
        titles = [counted(entry.title, entry.badge(self.model)) for entry in PANELS]
        note = "" if is_narrow(self) else safe.line(self._note)
        self._tabs.relabel(titles, [(note, "$foreground-muted")])
        for part in (self._status, self._banner, self.panel, self._key_bar, self.screen):
            # A dialog may follow the model too, once it has its widgets.
            if part.is_mounted and (sync := getattr(part, "sync", None)):
                self._guarded(part, sync)

    def show_streamed(self) -> None:
        self._guarded(self.panel, self.panel.show_streamed)

    def contain(self, widget: Widget, error: Exception) -> bool:
        """Drop the widget's panel until its next visit, or close the widget's dialog."""
        within = widget.ancestors_with_self
        if broken := [index for index, panel in self._panels.items() if panel in within]:
            panel, stand_in = self._panels[broken[0]], BrokenPanel(self.model)
            self._panels[broken[0]], stand_in.display = stand_in, panel.display
            self._stage.mount(stand_in)
            panel.display = False
            panel.remove()
        elif self.screen.is_modal and self.screen in within:
            self.pop_screen()
        else:
            return False
        self.report(error)
        return True

    def actions(self) -> list[BoundAction]:
        """Every action of what is on screen, whether or not it works now."""
        from b4tui.ui.shell.actions import list_actions

        shown = self.screen if isinstance(self.screen, CoveringScreen) else self.panel
        return list_actions([*shown.key_groups(), ("Everywhere", self)])

    def useful_actions(self) -> list[BoundAction]:
        """The actions that work now. Those that deal with what waits or is wrong come first."""
        from b4tui.ui.shell.actions import most_useful_first

        status = self.model.connection.status
        is_stale = status.reload_waiting or status.phase in ("failed", "crashed")
        urgent = ["to_prompt", "stop", *(["reload"] if is_stale else [])]
        approvals = [entry.package for entry in PANELS].index("approvals")
        if self.model.inbox.items and self._tabs.index != approvals:
            urgent.append(f"show_panel({approvals})")
        return most_useful_first(self.actions(), urgent)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if not self.opened.is_set():
            return False
        if action == "save_copy":
            return bool(self.clipboard)
        if action == "sandbox_shell":
            from b4tui.console.sandbox.sandbox_facts import may_have_sandbox

            return may_have_sandbox(self.model.services) and not self.screen.is_modal
        if action in ("help", "palette", "show_panel"):
            return not self.screen.is_modal or isinstance(self.screen, CoveringScreen)
        return not (self.screen.is_modal and action in ("set_header", "call_as"))

    def action_help(self) -> None:
        from b4tui.ui.shell.help import HelpScreen

        self.push_screen(HelpScreen(self.actions()))

    def action_palette(self) -> None:
        from b4tui.ui.shell.help import open_palette

        open_palette(self, self.useful_actions())

    def action_change_theme(self) -> None:
        from b4tui.ui.widgets.picker import Choice, Picker

        choices = [
            Choice(name, "", name, "dark" if theme.dark else "light", name == self.theme)
            for name, theme in sorted(self.available_themes.items())
        ]
        Picker("Theme", choices).open(lambda name: setattr(self, "theme", name))

    async def action_show_panel(self, index: int) -> None:
        while isinstance(self.screen, CoveringScreen):
            self.pop_screen()
        if (old := self._panels.get(index)) is None or isinstance(old, BrokenPanel):
            self._panels[index] = PANELS[index].create(self.model)
            with self.batch_update():  # Or it would be drawn half mounted, below the old panel.
                await self._stage.remove_children([old] if old else [])
                await self._stage.mount(self._panels[index])
        self._tabs.index = index
        self.clear_notifications()
        for panel in self._panels.values():
            panel.display = panel is self.panel
        self.sync()
        self.panel.enter()

    async def on_open_thread(self, message: OpenThread) -> None:
        if message.thread_id is not None:
            self.model.threads.open(message.thread_id)
        await self.action_show_panel(0)

    async def action_quit(self) -> None:
        from b4tui.ui.widgets.dialogs import Confirm

        if self._quit_question in self.screen_stack:
            return
        if not (runs := await self.model.runs_ended_by_quitting()):
            self.exit()
            return
        message = f"Quitting cuts short {count(runs, 'run')} in progress, when the runtime ends."
        self._quit_question = Confirm("Quit?", message, "quit")
        self._quit_question.open(lambda _: self.exit())

    def action_set_header(self) -> None:
        from b4tui.ui.shell.header_dialog import HeaderDialog

        self.push_screen(HeaderDialog(self.model, refused=False))

    async def action_call_as(self, refused: bool = False) -> None:
        from b4tui.ui.shell.identity_dialogs import ask_who_calls

        try:
            await ask_who_calls(self, self.model, refused=refused)
        except B4Error as error:
            self.model.services.failed.emit(error)

    async def action_sandbox_shell(self) -> None:
        from b4tui.ui.shell.sandbox_shell import open_shell

        await open_shell(self)

    async def action_interrupt(self) -> None:
        if time.monotonic() < self._quits_until:
            self.clear_notifications()
            await self.action_quit()
            return
        self._quits_until = time.monotonic() + CONFIRM_S
        self.notify("Ctrl+C again quits. Esc stops a run.", timeout=CONFIRM_S)

    def action_save_copy(self) -> None:
        from b4tui.ui.widgets.dialogs import ask_file

        async def save(file: Path) -> None:
            await asyncio.to_thread(write_new, file, self.clipboard)
            self.notify(f"Wrote {file}.")

        self.clear_notifications()
        name = time.strftime("~/b4tui-copy-%H%M%S.txt")
        ask_file("Save what was copied", name, lambda file: self.model.services.spawn(save(file)))

    def on_resize(self) -> None:
        self.request_frame()

    def action_reload(self) -> None:
        self.model.connection.reload_now()

    def _remap_keys(self) -> None:
        """Apply `keys.toml`. It is read before the key bar shows, which names some keys."""
        use_keymap({}, {})
        if not os.path.lexists(file := user_config_path("b4tui") / "keys.toml"):
            return
        from b4tui.ui.shell.keymap import read_keymap

        named = [action for action in self.actions() if action.binding.id]
        defaults = {str(action.binding.id): action.binding for action in named}
        everywhere = [str(action.binding.id) for action in named if action.owner is self]
        try:
            keymap = read_keymap(file, defaults, everywhere)
        except B4Error as error:
            self.model.connection.note(str(error))
            self.notify(str(error), severity="warning", timeout=KEYMAP_FAULT_S)
        else:
            use_keymap(keymap, defaults)
            self.set_keymap(keymap)

    def _guarded(self, part: Widget, draw: Callable[[], None]) -> None:
        try:
            draw()
        except Exception as error:
            if not self.contain(part, error):
                raise

    def _on_unauthorized(self) -> None:
        self.call_later(self.action_call_as, refused=True)

    def _on_theme(self, _: object) -> None:
        self.model.preferences.change("theme", self.theme)
        self.request_frame()

    def _announce(self, item: WaitingRequest) -> None:
        in_sight = self.panel.shows_prompts_of(item.thread_id) and not self.screen.is_modal
        if not (in_sight and self.app_focus):
            self.bell()
        if not in_sight:
            title = item.title or item.thread_id
            where = with_user_keys("F3 shows it.")
            self.notify(f"“{title}” waits for you. {where}", severity="warning")

    async def _open(self) -> None:
        """Load the console behind its first frame, which goes on echoing keys meanwhile."""
        try:
            sys.setswitchinterval(SWITCH_WHILE_IMPORTING_S)
            await asyncio.to_thread(import_module, "b4tui.ui.panels.run.panel")
            sys.setswitchinterval(SWITCH_S)
            from b4tui.console.session.console_model import ConsoleModel

            model = self.model = ConsoleModel(*self._wanted)
            self._status, self._tabs = StatusLine(model), TabBar("show_panel")
            self._banner, self._key_bar = RuntimeBanner(model), KeyBar()
            self._panels[0] = PANELS[0].create(model)
            self._stage = Box(self._panels[0])
            parts = self._status, self._tabs, self._banner, self._stage, self._key_bar
            for part in parts:
                part.display = False
            await self.mount(*parts)
        except Exception as error:
            self._end(error)
        else:
            self.call_later(self._replace_first_frame, parts)

    async def _replace_first_frame(self, parts: Iterable[Widget]) -> None:
        self._first_frame.display = False
        self._first_frame.remove()
        for part in parts:
            part.display = True
        self._remap_keys()
        self.follow_model()
        self.panel.enter()
        self.sync()
        self.theme_changed_signal.subscribe(self, self._on_theme)
        self.model.inbox.arrived.connect(self._announce)
        self.model.connection.unauthorized.connect(self._on_unauthorized)
        if self._note and is_narrow(self):  # The tabs leave it no room.
            self.notify(f"This app is in {self._note}")
        if self._notice:
            self.notify(self._notice, timeout=NOTICE_S)
        self.model.start()
        await self.deliver_held_keys()
        self.call_after_refresh(_resume_collecting)


def _resume_collecting() -> None:
    # What exists by now lasts for good, so the collector need never look at it again.
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    gc.enable()


async def run_console(
    target: Target,
    route: str | None = None,
    thread_id: str | None = None,
    note: str = "",
    notice: str = "",
) -> None:
    """Show the console until it is quit or told to end. A crash is raised after that."""
    app = ConsoleApp(target, route, thread_id, note, notice)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, app.exit)
    try:
        await app.run_async()
    finally:
        await app.close_model()
    if app.crash is not None:
        raise app.crash
