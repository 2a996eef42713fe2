"""Keys on their way from the terminal to a widget: pastes are rebuilt, and order is kept."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from textual import events
from textual.app import App
from textual.message import Message
from textual.widget import Widget

from b4tui.ui.widgets.key_guard import BURST_GAP_S

PASTE_GAP_S = 0.12
"""How long a paste that is under way may stall."""
LOST_KEY_S = 0.25
LOST_KEY_STEPS = 25
"""The wait for a key is taken in steps, so that a stall of the process uses up only one."""

_WHITESPACE = {"enter": "\r", "ctrl+j": "\n", "tab": "\t"}


class PasteCatcher:
    """Rebuilds a paste that the terminal sent as plain keys, so its Enter and Tab stay text.

    Those keys are held for a moment. If more text follows, all of it is a paste; if not, it is a
    key. One pasted line with its line end looks exactly like typing, and counts as that.
    """

    def __init__(self, wake: Callable[[], object]) -> None:
        self._wake = wake
        self.held: list[events.Key] = []
        self._last_key_at = 0.0
        self._due = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def take(self, key: events.Key) -> bool:
        """Returns whether the key is held back, to come out of `release`."""
        in_burst = key.time - self._last_key_at < BURST_GAP_S
        self._last_key_at = key.time
        if key.key not in _WHITESPACE and not (self.held and key.is_printable):
            return False
        self.held.append(key)
        wait = PASTE_GAP_S if in_burst else BURST_GAP_S
        self._due = key.time + wait
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(wait, self._wake)
        return True

    def release(self, before: events.Event | None = None) -> list[events.Key | events.Paste]:
        """The held keys or their paste, once they are due or the event `before` would pass them."""
        joins = isinstance(before, events.Key) and (
            before.is_printable or before.key in _WHITESPACE
        )
        now = time.monotonic() if before is None else before.time
        if (before is None or joins) and now < self._due:
            return []
        held, self.held = self.held, []
        if len(held) <= 1 or all(key.key == "tab" for key in held):
            return [*held]
        return [events.Paste("".join(_WHITESPACE.get(k.key, k.character or "") for k in held))]


@runtime_checkable
class InputFilter(Protocol):
    """A screen that sees each key and paste before its widgets and bindings do."""

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """True if the event goes no further."""


class KeyLine:
    """Keeps keys in order. Textual runs a binding once its key has bubbled up to the app, and by
    then text that arrived behind that key would already be typed, perhaps in another thread.
    """

    class Passed(Message):
        """Bubbles behind a key, so it reaches the app when that key has been acted on."""

    def __init__(self, app: App[None]) -> None:
        self._app = app
        self.waiting: deque[events.Key | events.Paste] = deque()
        self._awaited: KeyLine.Passed | None = None

    async def advance(self, passed: KeyLine.Passed | None = None) -> None:
        if passed is self._awaited:
            self._awaited = None
        while self.waiting and self._awaited is None:
            screen = self._app.screen
            event, target = self.waiting.popleft(), self._app.focused or screen
            if isinstance(screen, InputFilter) and screen.intercept(event):
                continue
            await App.on_event(self._app, event)
            if isinstance(event, events.Key) and not target.check_consume_key(
                event.key, event.character
            ):
                self._wait_for(target)

    def _wait_for(self, target: Widget) -> None:
        target.post_message(marker := self.Passed())
        self._awaited = marker
        self._give_up_on(marker, LOST_KEY_STEPS)

    def _give_up_on(self, marker: KeyLine.Passed, steps: int) -> None:
        """Go on if the marker stays away, since a key may remove a widget on its way."""
        if marker is not self._awaited:
            return
        if steps:
            loop = asyncio.get_running_loop()
            loop.call_later(LOST_KEY_S / LOST_KEY_STEPS, self._give_up_on, marker, steps - 1)
        else:
            self._app.call_later(self.advance, marker)
