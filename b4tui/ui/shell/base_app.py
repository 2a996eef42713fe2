"""The base of the console's app, which makes input safe, paces frames and reports failures."""

from __future__ import annotations

import asyncio
import re
import traceback
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from textual import events
from textual.app import ScreenStackError
from textual.dom import NoScreen
from textual.errors import NoWidget
from textual.widget import Widget

from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.characters import printable
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.shell.key_input import KeyLine, PasteCatcher
from b4tui.ui.shell.notices import NoticeRow, Notices
from b4tui.ui.shell.textual_internals import ContainingApp, KeyBurst
from b4tui.ui.widgets.key_guard import KeyGuard

if TYPE_CHECKING:
    from b4tui.console.session.console_model import ConsoleModel

FRAME_S = 1 / 25
SAVED_FRAMES = 3
"""After a rest, this many more whole frames need not wait, as a panel's data arrives in steps."""
NOTICE_S = 5

_COLOUR_CODE = re.compile(r"\x1b\[[\d;:]*[mK]")


class ModelApp(ContainingApp):
    """Shows a `ConsoleModel`. However often that changes, `sync` runs at most once a frame."""

    model: ConsoleModel
    """Set after the first frame."""

    def __init__(self) -> None:
        super().__init__()
        self.opened = asyncio.Event()
        """Set once the model is on screen. Until then keys are held, and no action runs."""
        self.key_guard = KeyGuard()
        self.crash: BaseException | None = None
        self.faults: deque[BaseException] = deque(maxlen=10)
        """The latest faults in b4tui's own code that the console has survived."""
        self._paste_catcher = PasteCatcher(lambda: self.call_later(self._release_keys))
        self._key_line = KeyLine(self)
        self._frame_requested = False
        self._whole_frame = False
        self._next_frame_at = 0.0
        self._was_down = False
        self._notices = Notices(self)

    @property
    def holding_keys(self) -> bool:
        """Whether a key that has arrived is yet to be delivered."""
        return bool(self._paste_catcher.held or self._key_line.waiting)

    def follow_model(self) -> None:
        self.model.services.changed.connect(self.request_frame)
        self.model.services.streamed.connect(lambda: self.request_frame(whole=False))
        self.model.services.failed.connect(self.report)
        self.model.broken.connect(self._end)
        self.model.connection.changed.connect(self._on_connection_change)
        self.opened.set()

    async def deliver_held_keys(self) -> None:
        await self._key_line.advance()

    def echo_held(self, held: Iterable[events.Key | events.Paste]) -> None:
        """Show what has been typed before the model is on screen."""

    def sync(self) -> None:
        """Bring the screen up to date with the model."""

    def show_streamed(self) -> None:
        """The part of `sync` that is enough when only a transcript's text has grown."""

    def request_frame(self, *, whole: bool = True) -> None:
        self._whole_frame |= whole
        if not self._frame_requested:
            self._frame_requested = True
            loop = asyncio.get_running_loop()
            saved_s = SAVED_FRAMES * FRAME_S if whole else 0
            self._next_frame_at = max(self._next_frame_at, loop.time() - saved_s)
            loop.call_at(self._next_frame_at, self._on_frame_due)

    def report(self, error: BaseException) -> None:
        """Show an error as a notice. One that is no `B4Error` is also logged as a fault."""
        if isinstance(error, B4Error):
            message: str = safe.prose(str(error))
        else:
            self.faults.append(error)
            # Unlike Textual's own report, this has no local variables, which can hold secrets.
            self.model.connection.note("".join(traceback.format_exception(error)).rstrip())
            advice = with_user_keys("Please report what F9 shows.")
            message = f"That failed on a fault of b4tui's own. {advice}"
        self.notify(message, severity="error", timeout=8)

    def notify(
        self, message: str, *, severity: str = "information", timeout: float | None = None, **_: Any
    ) -> None:
        """Show a notice. Its text is made safe, and is never read as markup."""
        self._notices.add(NoticeRow(safe.prose(message), severity), timeout or NOTICE_S)

    def clear_notifications(self) -> None:
        self._notices.clear()

    def on_load(self) -> None:
        self.screen_change_signal.subscribe(self, lambda _: self._notices.show())

    def contain(self, widget: Widget, error: Exception) -> bool:
        """Go on without the part of the screen that has this widget, if that can be done."""
        return False

    def handle_fault(self, widget: Widget | None, error: Exception) -> None:
        if widget is not None and self.opened.is_set() and self._is_gone(widget):
            if not isinstance(error, NoScreen):  # That is only work which came too late.
                self.report(error)
        elif widget is None or not self.contain(widget, error):
            self._end(error)

    def panic(self, *renderables: RenderableType) -> None:
        """End as a crash. Textual would exit with 0 when its input thread dies."""
        self.crash = self.crash or RuntimeError("The console lost its keyboard.")
        super().panic(*renderables)

    async def run_action(self, *args: Any, **kwargs: Any) -> bool:
        self.key_guard.running_actions += 1
        try:
            return await super().run_action(*args, **kwargs)
        except Exception as error:
            self.report(error)
            return True
        finally:
            self.key_guard.running_actions -= 1

    def copy_to_clipboard(self, text: str) -> None:
        """Copy through the system too, since a terminal never says whether it took the text."""
        super().copy_to_clipboard(text)
        self.model.services.spawn(self._copy_to_system(text))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not self.screen_stack:
            return  # It was on its way when the console closed.
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if isinstance(event, events.Key) and event.key.startswith("alt+"):
                event.character = None  # Or a text box would type the letter.
            self.key_guard.note(event.key if isinstance(event, events.Key) else "", event.time)
            await self._release_keys(before=event)
            if not (isinstance(event, events.Key) and self._paste_catcher.take(event)):
                await self._deliver(event)
        elif not (isinstance(event, events.MouseEvent) and self._is_over_removed_widget(event)):
            await super().on_event(event)

    def _is_gone(self, widget: Widget) -> bool:
        """Whether the widget has been removed, or its screen has closed."""
        return not any(node in self.screen_stack for node in widget.ancestors_with_self)

    def _is_over_removed_widget(self, event: events.MouseEvent) -> bool:
        """Whether the mouse is on a widget removed since the last layout. A click would crash."""
        try:
            return not self.get_widget_at(event.screen_x, event.screen_y)[0].is_attached
        except (NoWidget, ScreenStackError):
            return False

    async def _release_keys(self, before: events.Event | None = None) -> None:
        for event in self._paste_catcher.release(before):
            await self._deliver(event)

    async def _deliver(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            text = _COLOUR_CODE.sub("", event.text)
            event.text = printable(text.replace("\r\n", "\n").replace("\r", "\n"))
        elif event.key in ("enter", "escape"):  # The user tries again, or gives up.
            self._notices.clear("error")
        self._key_line.waiting.append(event)
        if self.opened.is_set():
            await self._key_line.advance()
        else:
            self.echo_held(self._key_line.waiting)

    def on_key_burst(self, burst: KeyBurst) -> None:
        self.key_guard.note("", burst.time)  # So that the first of them does not stand alone.

    async def on_key_line_passed(self, passed: KeyLine.Passed) -> None:
        await self._key_line.advance(passed)

    def _on_connection_change(self) -> None:
        """Drop the errors that came while the runtime was away, once it is back."""
        phase = self.model.connection.status.phase
        if phase in ("failed", "crashed"):
            self._was_down = True
        elif phase == "ready" and self._was_down:
            self._was_down = False
            self._notices.clear("error")

    def _on_frame_due(self) -> None:
        if self._whole_frame:
            self.call_later(self._draw_frame)
            return
        try:  # Streamed text mounts and moves nothing, so it need not wait in the app's queue.
            self._draw_frame()
        except Exception as error:
            self._end(error)

    def _draw_frame(self) -> None:
        whole, self._whole_frame, self._frame_requested = self._whole_frame, False, False
        self._next_frame_at += FRAME_S
        # A frame can fall due before the widgets are there, or while they are being taken down.
        if self.opened.is_set() and self.is_running:
            (self.sync if whole else self.show_streamed)()

    async def _copy_to_system(self, text: str) -> None:
        from b4tui.ui.shell.clipboard import copy_to_system

        if not self.is_headless and await asyncio.to_thread(copy_to_system, text):
            self.notify("Copied.", timeout=2)
        else:
            advice = with_user_keys("Alt+S saves it to a file.")
            message = f"Sent to the terminal, but it may not have arrived. {advice}"
            self.notify(message, severity="warning", timeout=6)

    def _end(self, error: BaseException) -> None:
        self.crash = self.crash or error
        self.panic()
