"""The real program in a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte

from b4tui.ui.widgets.key_guard import PRESS_AGAIN, QUIET_S, REPEAT_S
from tests.support.waiting import PATIENCE_S

PROGRAM = [sys.executable, "-m", "b4tui"]
KEYS = {"enter": "\r", "tab": "\t", "escape": "\x1b", "down": "\x1b[B", "quit": "\x11"}
# pyte would print the end of these keyboard-protocol sequences.
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<>=][\d;]*u")


def run(*arguments, cwd=None, stdin="", **options):
    """A command with no terminal."""
    command = [*PROGRAM, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, **options)


class Terminal:
    def __init__(self, *arguments, cwd=None, size=(120, 40)):
        self.output = b""
        self.screen = pyte.Screen(*size)
        self._text = ""
        self._decided = {}  # When each key was last taken. Sent again too soon, it counts as held.
        self._stream = pyte.ByteStream(self.screen)
        self._master, self.device = pty.openpty()
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        # These would overrule the terminal's size. Readline sets them for pytest's workers.
        env = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            [*PROGRAM, *map(str, arguments)],
            cwd=cwd,
            env=env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            preexec_fn=lambda: os.login_tty(self.device),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            try:
                self.wait_for_exit()
            finally:
                self.process.kill()
        os.close(self._master)
        os.close(self.device)

    @property
    def text(self):
        if self.screen.dirty:  # pyte takes milliseconds to put its cells together.
            self.screen.dirty.clear()
            self._text = "\n".join(self.screen.display)
        return self._text

    def send(self, text):
        os.write(self._master, text if isinstance(text, bytes) else KEYS.get(text, text).encode())

    def read_for(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._master], [], [], left)[0]:
                with suppress(OSError):
                    self.output += (data := os.read(self._master, 1 << 16))
                    self._stream.feed(_UNKNOWN_TO_PYTE.sub(b"", data))

    def until(self, condition, timeout=PATIENCE_S):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read_for(0.02)

    def see(self, *texts):
        self.until(lambda: all(text in self.text for text in texts))

    def submit(self, message):
        self.send(message)
        self.see(f"❯ {message}")
        self.send("enter")

    def decide(self, key):
        """Press a key as a person would, after a pause, and again if asked to."""
        self.read_for(2 * QUIET_S)
        self.read_for(self._decided.get(key, 0) + REPEAT_S + QUIET_S - time.monotonic())
        before = self.text
        self.send(key)
        self.until(lambda: self.text != before)
        while PRESS_AGAIN in self.text:
            self.read_for(REPEAT_S + QUIET_S)
            if PRESS_AGAIN in self.text:
                self.send(key)
        self._decided[key] = time.monotonic()

    def answer(self, *keys):
        self.see("Tab, then:")
        self.send("tab")
        self.until(lambda: "Tab, then:" not in self.text)
        for key in keys:
            self.decide(key)

    def hang_up(self):
        """Close the terminal, as closing its window does."""
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), self._master)

    def wait_for_exit(self):
        self.until(lambda: self.process.poll() is not None)
        self.read_for(0.02)
        return self.process.returncode
