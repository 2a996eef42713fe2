"""Short messages in the screen's last rows. Unlike Textual's toasts, they cover nothing."""

from __future__ import annotations

import asyncio
from typing import NamedTuple

from textual.app import App
from textual.content import Content
from textual.widgets import Static

MAX_SHOWN = 3

_MARKS = {"information": "• ", "warning": "! ", "error": "✗ "}
_STYLES = {"information": "", "warning": "$text-warning", "error": "$text-error"}


class NoticeRow(NamedTuple):
    text: str
    severity: str


class NoticeRows(Static):
    DEFAULT_CSS = "NoticeRows { dock: bottom; max-height: 40%; padding: 0 1; background: $panel; }"


class Notices:
    """The notices that have not run out, shown on whichever screen is on top."""

    def __init__(self, app: App[None]) -> None:
        self._app = app
        self._timers: dict[NoticeRow, asyncio.TimerHandle] = {}
        self._rows: NoticeRows | None = None

    def add(self, notice: NoticeRow, seconds: float) -> None:
        if earlier := self._timers.pop(notice, None):
            earlier.cancel()
        self._timers[notice] = asyncio.get_running_loop().call_later(seconds, self._drop, notice)
        self._drop(*list(self._timers)[:-MAX_SHOWN])

    def clear(self, severity: str | None = None) -> None:
        if ended := [notice for notice in self._timers if severity in (None, notice.severity)]:
            self._drop(*ended)

    def show(self) -> None:
        if not self._app.is_running or not self._app.screen_stack:
            return
        if self._rows and not (self._timers and self._rows.parent is self._app.screen):
            self._rows.remove()
            self._rows = None
        if self._timers:
            if self._rows is None:
                self._app.screen.mount(rows := NoticeRows())
                self._rows = rows
            lines = (
                Content.styled(_MARKS[kind] + text, _STYLES[kind]) for text, kind in self._timers
            )
            self._rows.update(Content("\n").join(lines))

    def _drop(self, *notices: NoticeRow) -> None:
        for notice in notices:
            self._timers.pop(notice).cancel()
        self._app.call_later(self.show)
