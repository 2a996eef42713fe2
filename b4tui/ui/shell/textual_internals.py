"""Every use of Textual's private API. A test fails when Textual moves any of it."""

from __future__ import annotations

import asyncio
import codecs
import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import partial
from threading import Thread

from rich.console import Console
from textual import events
from textual import screen as textual_screen
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual._compositor import LayoutUpdate
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers import linux_driver
from textual.drivers._writer_thread import WriterThread
from textual.geometry import Region
from textual.message import Message
from textual.widget import Widget

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
PASTE_STALL_S = 5
"""How long to wait for a paste's end marker. With no limit, the keyboard would stay dead."""
PAINT_GAP_S = 1 / 250
"""Textual waits one or two of these after each paint. `ModelApp` already limits the frames."""
_ALT_KEY = re.compile("\x1b[a-z0-9]")


class KeyBurst(Message):
    """Leads keys that were read together. On a busy machine they can reach the app far apart."""


class WholePasteParser(XTermParser):
    """Keeps a bracketed paste whole. Textual's parser replays what follows an ESC in it as keys."""

    def __init__(self, debug: bool = False) -> None:
        super().__init__(debug)
        self._pasted: list[str] | None = None
        self._tail = ""
        """The last characters read, since a marker can be split between two reads."""
        self._read_at = 0.0

    def feed(self, data: str) -> Iterator[Message]:
        found = list(self._parse(data))
        if sum(isinstance(event, events.Key) for event in found) > 1:
            yield KeyBurst()
        yield from found

    def _parse(self, data: str) -> Iterator[Message]:
        self._read_at = time.monotonic()
        if not data:  # The input has ended.
            yield from super().feed(data)
        while data:
            marker = PASTE_START if self._pasted is None else PASTE_END
            before, found, data = (self._tail + data).partition(marker)
            text = (before + found)[len(self._tail) :]
            self._tail = "" if found else before[1 - len(marker) :]
            if self._pasted is not None:
                self._pasted.append(text)
                yield from self._end_paste() if found else ()
            else:
                # Textual's parser is shown an empty paste, which is dropped.
                parsed = super().feed(text + PASTE_END if found else text)
                yield from (event for event in parsed if not isinstance(event, events.Paste))
                self._pasted = [] if found else None

    def tick(self) -> Iterator[Message]:
        if self._pasted is not None and time.monotonic() - self._read_at > PASTE_STALL_S:
            yield from self._end_paste()
        yield from super().tick()

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        """Take Alt with a letter or a digit at once. Textual would wait 100 ms for more."""
        if _ALT_KEY.fullmatch(sequence) and sequence not in ANSI_SEQUENCES_KEYS:
            sequence, alt = sequence[1], True
        return super()._sequence_to_key_events(sequence, alt)

    def _end_paste(self) -> Iterable[Message]:
        text, self._pasted, self._tail = "".join(self._pasted or ()), None, ""
        return [events.Paste(text.removesuffix(PASTE_END).replace("\0", ""))]


class LastingWriterThread(WriterThread):
    """Goes on after the terminal has closed. If it died, its full queue would block the app."""

    def run(self) -> None:
        while True:
            text = self._queue.get()
            try:
                self._file.write(text or "")
                if text is None or self._queue.empty():
                    self._file.flush()
            except OSError:
                # What is still buffered must go somewhere too, or Python fails as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._file.fileno())
            if text is None:
                return


class ContainingApp(App[None]):
    """An app that decides for itself what an error in a message handler ends."""

    def __init__(self) -> None:
        super().__init__()
        _mend_terminal_input()
        vars(textual_screen).update(UPDATE_PERIOD=PAINT_GAP_S)

    def on_load(self) -> None:
        # From Python 3.12 on, Textual makes each task of the loop run inside `create_task`. Ours
        # count on starting later, once the code that made them has finished its step.
        asyncio.get_running_loop().set_task_factory(None)

    def handle_fault(self, widget: Widget | None, error: Exception) -> None:
        """Deal with an error from a handler of `widget`, which has stopped taking messages."""
        raise NotImplementedError

    def _handle_exception(self, error: Exception) -> None:
        owner = error.__traceback__ and error.__traceback__.tb_frame.f_locals.get("self")
        self.handle_fault(owner if isinstance(owner, Widget) else None, error)


class _RowsUpdate(LayoutUpdate):
    """Textual's own makes a Rich object to move to each row, which costs more than the row."""

    def render_segments(self, console: Console) -> str:
        column = self.region.x + 1
        return "".join(
            f"\x1b[{y};{column}H{strip.render(console)}"
            for y, (strip,) in enumerate(self.strips, self.region.y + 1)
        )


def paint_directly(widget: Widget, rows: Region) -> bool:
    """Paint rows past the compositor, which is a third of what a stream costs.

    False if something may cover the widget, and then only the compositor knows what shows.
    """
    app, screen = widget.app, widget.screen
    place = rows.translate(widget.region.offset)
    if app.screen is not screen or app._batch_count:
        return False
    if not screen.region.contains_region(place):
        return False
    app._display(screen, _RowsUpdate([[row] for row in widget.render_lines(rows)], place))
    return True


def _mend_terminal_input() -> None:
    vars(linux_driver).update(
        XTermParser=WholePasteParser,
        # The driver's strict decoder dies on a byte that is not UTF-8.
        getincrementaldecoder=lambda name: partial(codecs.getincrementaldecoder(name), "replace"),
        # An input thread that outlives the app would spin on a closed terminal and block the exit.
        Thread=partial(Thread, daemon=True),
        WriterThread=LastingWriterThread,
    )
    # Textual would type what a Mac's Option key gives, such as ™ for Alt+2.
    for digit in "0123456789":
        ANSI_SEQUENCES_KEYS.pop(f"\x1b{digit}", None)  # type: ignore[attr-defined]
