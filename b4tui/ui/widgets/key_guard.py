"""The key guard, which tells a key that was meant from one pasted, held or typed elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, cast

from textual.widget import Widget

QUIET_S = 0.15
REPEAT_S = 0.7
BURST_GAP_S = 0.02
"""Keys closer together than this were pasted, since no one types so fast."""
WORD_GAP_S = 0.4
"""The longest gap between the letters of a word."""

PRESS_AGAIN = "press again"


@dataclass(frozen=True)
class _Press:
    key: str
    time: float
    alone: bool


class KeyGuard:
    """Notes every key. One counts as meant only if no other came just before or after it."""

    def __init__(self) -> None:
        self.running_actions = 0
        """How many actions a key, a click or the palette has running."""
        self._last = _Press("", 0, alone=False)
        self._times: dict[str, float] = {}

    def note(self, key: str, at: float) -> None:
        alone = at - self._last.time >= QUIET_S and at - self._times.get(key, 0) >= REPEAT_S
        self._last = _Press(key, at, alone)
        self._times[key] = at

    @property
    def last_key(self) -> str:
        return self._last.key

    def decide(
        self,
        widget: Widget,
        key: str,
        shown_at: float,
        verdict: Callable[[bool], None],
        wait: float = BURST_GAP_S,
    ) -> None:
        """Say whether the `key` just pressed was meant for what has been up since `shown_at`.

        It was not if another key follows within `wait`.
        """
        press = self._last
        meant = press.key == key and press.alone and press.time - shown_at >= QUIET_S
        # The first key of a paste stands alone too, until the second arrives.
        widget.set_timer(wait, lambda: verdict(meant and self._last is press))


class _GuardedApp(Protocol):
    key_guard: KeyGuard


def key_guard(widget: Widget) -> KeyGuard:
    return cast(_GuardedApp, widget.app).key_guard
