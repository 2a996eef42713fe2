"""The Textual app, less what it shows: safe input, paced frames, and failures."""

from __future__ import annotations

import asyncio
import time
from typing import Protocol, cast, runtime_checkable

from textual import events
from textual.app import App
from textual.widget import Widget

from b4tui.console.model import ConsoleModel
from b4tui.core.errors import B4Error
from b4tui.core.text import printable
from b4tui.ui.keys import KeyGuard, PasteCatcher

FRAME_S = 1 / 25


@runtime_checkable
class LiveScreen(Protocol):
    """A dialog that follows the model too."""

    def sync(self) -> None: ...


class ModelApp(App[None]):
    """Shows a `ConsoleModel`. However often that changes, `sync` runs at most once a frame."""

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.model = model
        self.key_guard = KeyGuard()
        self.crash: BaseException | None = None
        self._paste_catcher = PasteCatcher(lambda: self.call_later(self._release_keys))
        self._frame_requested = False
        self._next_frame_at = 0.0
        model.services.changed.connect(self.request_frame)
        model.services.failed.connect(self.report)

    @property
    def holding_keys(self) -> bool:
        """Whether a key that has arrived is yet to be delivered."""
        return bool(self._paste_catcher.held)

    def sync(self) -> None:
        """Bring the screen up to date with the model."""

    def request_frame(self) -> None:
        if not self._frame_requested:
            self._frame_requested = True
            loop = asyncio.get_running_loop()
            self._next_frame_at = max(self._next_frame_at, loop.time())
            loop.call_at(self._next_frame_at, self.call_later, self._draw_frame)

    def report(self, error: BaseException) -> None:
        """An error meant for the user becomes a notice. Any other ends the console."""
        if isinstance(error, B4Error):
            message = printable(self.model.services.describe(error))
            self.notify(message, severity="error", timeout=8, markup=False)
        else:
            self.crash = self.crash or error
            self.panic()

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        # A terminal never says whether it took the text.
        self.notify("Sent to the terminal's clipboard.", timeout=2)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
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
        await super().on_event(event)

    def _draw_frame(self) -> None:
        self._frame_requested = False
        self._next_frame_at = max(self._next_frame_at + FRAME_S, time.monotonic())
        self.sync()

    def _handle_exception(self, error: Exception) -> None:
        # Textual's own report prints local variables, and those can hold secrets.
        self.crash = self.crash or error
        self.panic()


def key_guard(widget: Widget) -> KeyGuard:
    return cast(ModelApp, widget.app).key_guard
