"""The system's clipboard. Unlike a terminal, it says whether it took the text."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress

TIMEOUT_S = 3


def copy_to_system(text: str) -> bool:
    """Whether a clipboard program took the text. This blocks, so call it in a thread."""
    for command in _commands():
        with suppress(OSError, subprocess.SubprocessError):
            # No pipes, because xclip and wl-copy stay behind to serve the text.
            subprocess.run(
                command,
                input=text.encode(errors="replace"),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=TIMEOUT_S,
                start_new_session=True,
                check=True,
            )
            return True
    return False


def _commands() -> list[list[str]]:
    """The programs to try. Over SSH, only a forwarded display reaches the user's clipboard."""
    commands = []
    if os.environ.get("WAYLAND_DISPLAY"):
        commands += [["wl-copy"]]
    if not os.environ.get("SSH_CONNECTION"):
        commands += [["env", "LC_ALL=en_US.UTF-8", "pbcopy"]]
    if os.environ.get("DISPLAY"):
        commands += [["xclip", "-selection", "clipboard"], ["xsel", "--clipboard", "--input"]]
    return commands
