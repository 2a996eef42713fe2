"""A program in a pseudo-terminal, timed by its raw output. Emulating a screen would be slower."""

from __future__ import annotations

import fcntl
import itertools
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

B4TUI = str(Path(sys.executable).with_name("b4tui"))
PATIENCE_S = 60
F3, F4, F5, F6, F7 = "\x1bOR", "\x1bOS", "\x1b[15~", "\x1b[17~", "\x1b[18~"
F8, F9, F10 = "\x1b[19~", "\x1b[20~", "\x1b[21~"
PAGE_UP, PAGE_DOWN, END = "\x1b[5~", "\x1b[6~", "\x1b[F"
# Output that pauses for less than this is one paint.
_PAINT_S = 0.004
# The cursor's place, and the kind of terminal.
_ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


class Terminal:
    def __init__(self, command: Sequence[object], cwd: Path | None = None) -> None:
        self.output = bytearray()
        self.paints = 0
        self._changed = threading.Condition()
        # Letters that no workload has, so that the echo of each can be told.
        self._letters = map(chr, itertools.cycle(range(0x100, 0x240)))
        self._master, device = pty.openpty()
        self._set_size(120, 40)
        self.launched = time.perf_counter()
        self._child = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            preexec_fn=lambda: os.login_tty(device),
        )
        os.close(device)
        self.process = psutil.Process(self._child.pid)
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(10)
        self._child.kill()
        self._child.wait()
        os.close(self._master)

    @property
    def cpu_s(self) -> float:
        if sys.platform == "linux":
            # The id of the process's CPU clock, which unlike /proc counts more than whole ticks.
            return time.clock_gettime(~self.process.pid << 3 | 2)
        return sum(self.process.cpu_times()[:2])

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def send(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def wait_for(self, text: str, since: int = 0) -> float:
        """When it was written, at or after that place in the output."""
        deadline, wanted = time.monotonic() + PATIENCE_S, text.encode()
        with self._changed:
            while self.output.find(wanted, since) < 0 or len(self.output) <= since:
                since = max(since, len(self.output) - len(wanted))
                if not self._changed.wait(deadline - time.monotonic()):
                    raise TimeoutError(f"{text!r} never appeared: {bytes(self.output[-2000:])!r}")
        return time.perf_counter()

    def started_ms(self, text: str) -> float:
        return (self.wait_for(text) - self.launched) * 1000

    def time_ms(self, act: Callable[[], object], text: str) -> float:
        """From doing something until the text is written anew."""
        since, began = len(self.output), time.perf_counter()
        act()
        return (self.wait_for(text, since) - began) * 1000

    def press_ms(self, keys: str, text: str = "") -> float:
        return self.time_ms(lambda: self.send(keys), text)

    def resize_ms(self, columns: int, text: str) -> float:
        return self.time_ms(lambda: self._set_size(columns, 40), text)

    def type(self, text: str) -> None:
        """At a person's pace, or it would be taken for a paste."""
        for key in text:
            self.send(key)
            time.sleep(0.03)
        time.sleep(0.3)

    def echo_ms(self) -> float:
        letter = next(self._letters)
        return self.press_ms(letter, letter)

    def settle(self) -> None:
        """Until it and its children have stopped working."""
        spent = -1.0
        while (now := self._tree_cpu_s()) - spent > 0.015:
            spent = now
            time.sleep(0.2)

    def _tree_cpu_s(self) -> float:
        total = self.cpu_s
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                total += sum(child.cpu_times()[:2])
        return total

    def _set_size(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _read(self) -> None:
        last = 0.0
        with suppress(OSError):
            while data := os.read(self._master, 1 << 16):
                self.paints += (now := time.perf_counter()) - last > _PAINT_S
                last = now
                for question, answer in _ANSWERS.items():
                    if question in data:
                        os.write(self._master, answer)
                with self._changed:
                    self.output += data
                    self._changed.notify_all()
