"""The Textual app, less what it shows: safe input, paced frames, and failures."""

from __future__ import annotations

import asyncio
import time
import traceback
from collections import deque
from typing import Any, cast

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.app import App
from textual.widget import Widget

from b4tui.console.model import ConsoleModel
from b4tui.core.errors import B4Error
from b4tui.core.text import printable
from b4tui.ui.keys import KeyGuard, KeyLine, PasteCatcher

FRAME_S = 1 / 25

# Textual would type what a Mac's Option key gives, such as ™ for Alt+2.
for digit in "0123456789":
    ANSI_SEQUENCES_KEYS.pop(f"\x1b{digit}", None)  # type: ignore[attr-defined]


class ModelApp(App[None]):
    """Shows a `ConsoleModel`. However often that changes, `sync` runs at most once a frame."""

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.model = model
        self.key_guard = KeyGuard()
        self.crash: BaseException | None = None
        self.faults: deque[BaseException] = deque(maxlen=10)
        """The latest of our own that the console has survived."""
        self._paste_catcher = PasteCatcher(lambda: self.call_later(self._release_keys))
        self._key_line = KeyLine(self)
        self._frame_requested = False
        self._whole_frame = False
        self._next_frame_at = 0.0
        model.services.changed.connect(self.request_frame)
        model.services.streamed.connect(lambda: self.request_frame(whole=False))
        model.services.failed.connect(self.report)
        model.broken.connect(self._end)

    @property
    def holding_keys(self) -> bool:
        """Whether a key that has arrived is yet to be delivered."""
        return bool(self._paste_catcher.held or self._key_line.waiting)

    def sync(self) -> None:
        """Bring the screen up to date with the model."""

    def show_streamed(self) -> None:
        """The part of `sync` that is enough when only a transcript's text has grown."""

    def request_frame(self, *, whole: bool = True) -> None:
        self._whole_frame |= whole
        if not self._frame_requested:
            self._frame_requested = True
            loop = asyncio.get_running_loop()
            self._next_frame_at = max(self._next_frame_at, loop.time())
            loop.call_at(self._next_frame_at, self.call_later, self._draw_frame)

    def report(self, error: BaseException) -> None:
        """An error meant for the user becomes a notice. Any other is a fault of ours."""
        if isinstance(error, B4Error):
            message = self.model.services.safe(str(error))
        else:
            self.faults.append(error)
            # Unlike Textual's own report, this has no local variables, which can hold secrets.
            self.model.connection.note("".join(traceback.format_exception(error)).rstrip())
            message = "That failed on a fault of b4tui's own. Please report what F9 shows."
        if all(shown.message != message for shown in self._notifications):
            self.notify(message, severity="error", timeout=8, markup=False)

    def contain(self, widget: Widget, error: Exception) -> bool:
        """Go on without the part of the screen that has this widget, if that can be done."""
        return False

    async def run_action(self, *args: Any, **kwargs: Any) -> bool:
        try:
            return await super().run_action(*args, **kwargs)
        except Exception as error:
            self.report(error)
            return True

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        # A terminal never says whether it took the text.
        self.notify("Sent to the terminal's clipboard.", timeout=2)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if isinstance(event, events.Key) and event.key.startswith("alt+"):
                event.character = None  # Or a text box would type the letter.
            self.key_guard.note(event.key if isinstance(event, events.Key) else "", event.time)
            await self._release_keys(before=event)
            if not (isinstance(event, events.Key) and self._paste_catcher.take(event)):
                await self._deliver(event)
        else:
            await super().on_event(event)

    async def _release_keys(self, before: events.Event | None = None) -> None:
        for event in self._paste_catcher.release(before):
            await self._deliver(event)

    async def _deliver(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        self._key_line.waiting.append(event)
        await self._key_line.advance()

    async def on_key_line_passed(self, passed: KeyLine.Passed) -> None:
        await self._key_line.advance(passed)

    def _draw_frame(self) -> None:
        whole, self._whole_frame, self._frame_requested = self._whole_frame, False, False
        self._next_frame_at = max(self._next_frame_at + FRAME_S, time.monotonic())
        if self.is_running:  # A frame can fall due while the widgets are being taken down.
            (self.sync if whole else self.show_streamed)()

    def _handle_exception(self, error: Exception) -> None:
        """By now the widget in whose loop it was raised has stopped taking messages."""
        owner = error.__traceback__ and error.__traceback__.tb_frame.f_locals.get("self")
        if not (isinstance(owner, Widget) and self.contain(owner, error)):
            self._end(error)

    def _end(self, error: BaseException) -> None:
        self.crash = self.crash or error
        self.panic()


def key_guard(widget: Widget) -> KeyGuard:
    return cast(ModelApp, widget.app).key_guard
