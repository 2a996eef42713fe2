"""What `b4 dev` is doing, as far as the lines that it prints tell."""

from __future__ import annotations

import re
import time
from collections import deque

from b4tui.supervisor.process.child import TAIL_LINES
from b4tui.supervisor.reporting.status import Phase

_RESTARTING = re.compile(r"Restarting B4\.run dev server \((?:\w+ change: )?(.*)\)")
_FAILED = "Restart failed; watching for changes: "
_FATAL = "Fatal dev session error: "
_APP_LINE = "[app] "  # The child's own stderr, which `preload.mjs` passes on.
_NOISE = re.compile(r"\(node:\d+\) |\(Use `node --trace-|Force-killed stuck dev child")
_USAGE_NOTICE = "B4.run collects anonymous usage signals"
_USAGE_NOTICE_LINES = 3


def is_noise(line: str) -> bool:
    """Whether a line is one of Node's own warnings, or B4's note on a slow exit."""
    return bool(_NOISE.match(line))


class DevOutput:
    def __init__(self, url: str) -> None:
        self.phase: Phase = "starting"
        self.reason = ""
        """What caused the reload. One save prints several lines, which count as one reload."""
        self.has_served = False
        self.reload_began_ns = 0
        self.load_began_ns = time.time_ns()
        """When the latest load began. It has every save from before then."""
        self._ready_line = f"B4.run dev ready at {url}"
        self._errors: deque[str] = deque(maxlen=TAIL_LINES)
        self._lines_to_skip = 0

    @property
    def error(self) -> str:
        """What went wrong in the latest load."""
        return "\n".join(self._errors).strip()

    def read(self, source: str, line: str) -> bool:
        """Take in a line, and tell whether it may have changed anything."""
        if source == "stderr":
            return not line.startswith(_APP_LINE) and self._read_error(line)
        if line == self._ready_line:
            self.phase, self.has_served = "ready", True
        elif match := _RESTARTING.fullmatch(line):
            self.load_began_ns = time.time_ns()
            if self.phase in ("ready", "failed"):
                self.phase, self.reason = "reloading", match[1]
                self.reload_began_ns = self.load_began_ns
        else:
            return False
        self._errors.clear()
        return True

    def _read_error(self, line: str) -> bool:
        if line.startswith(_USAGE_NOTICE):
            self._lines_to_skip = _USAGE_NOTICE_LINES
        if self._lines_to_skip or is_noise(line):
            self._lines_to_skip = max(0, self._lines_to_skip - 1)
            return False
        if line.startswith((_FAILED, _FATAL)):
            self._errors.clear()
        if line.startswith(_FAILED):
            self.phase = "failed"
        # The first lines of a failure name its cause; a stack may follow.
        if self.phase != "failed" or len(self._errors) < TAIL_LINES:
            self._errors.append(line.removeprefix(_FAILED).removeprefix(_FATAL))
        return self.phase == "failed"
