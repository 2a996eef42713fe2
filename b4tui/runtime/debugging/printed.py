"""Keeping what each tool call prints, while all of it still goes to the log."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from b4tui.core.text.characters import well_formed
from b4tui.core.text.secrets import environment_secrets

MAX_PRINTED_CHARS = 8_000
# A cut can leave the end of a secret, which masking would miss. So this much more is dropped.
_MARGIN_CHARS = 4_000
_CUT = "[Only the end is kept here. The log has the rest.]\n"


class Printed:
    """The end of what one call has printed."""

    def __init__(self) -> None:
        self._end = ""
        self._is_cut = False
        self._lock = threading.RLock()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        capture_into(self)
        try:
            yield
        finally:
            capture_into(None)

    def add(self, text: str) -> None:
        limit = MAX_PRINTED_CHARS + _MARGIN_CHARS
        with self._lock:
            self._is_cut |= len(self._end) + len(text) > limit
            self._end = (self._end + text[-limit:])[-limit:]

    def text(self) -> str:
        if not self._end:
            return ""
        masked = well_formed(environment_secrets().mask(self._end))
        if self._is_cut or len(masked) > MAX_PRINTED_CHARS:
            return _CUT + masked[_MARGIN_CHARS * self._is_cut :][-MAX_PRINTED_CHARS:]
        return masked


_current: ContextVar[Printed | None] = ContextVar("printed", default=None)


def capture_into(printed: Printed | None) -> None:
    """Keep what this task prints from now on, and the tasks and threads that take its context."""
    copy_streams()
    _current.set(printed)


class _CopyingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if (printed := _current.get()) is None:
            return self._stream.write(text)
        # A debugger or the app may have wrapped an earlier copy of this class.
        token = _current.set(None)
        try:
            written = self._stream.write(text)
        finally:
            _current.reset(token)
        printed.add(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def copy_streams() -> None:
    """Wrap stdout and stderr. Done before an app loads, this covers its logging handlers too."""
    for name in ("stdout", "stderr"):
        if not isinstance(stream := getattr(sys, name), _CopyingStream | None):
            setattr(sys, name, _CopyingStream(stream))
