"""Handing the terminal to the user's editor, while runs go on behind it."""

from __future__ import annotations

import asyncio
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from textual.app import App

from b4tui.core.errors import B4Error

_LINE_AFTER_NAME = ("subl", "zed", "hx", "helix")
_LINE_BY_GOTO = ("code", "code-insiders", "codium", "cursor", "windsurf")


async def edit_file(app: App[None], path: Path, line: int = 0) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with terminal_lent(app):
            command = _command(shlex.split(editor), path, line)
            await asyncio.to_thread(subprocess.run, command, check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise B4Error(f"The editor {editor} failed: {error} Check $EDITOR.") from error


@contextmanager
def terminal_lent(app: App[None]) -> Iterator[None]:
    """Suspend the screen, for another program to use the terminal."""
    failure = None
    # Ctrl+C reaches every process on the terminal, and is meant for that program.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    # An error that left `suspend` would leave the console suspended.
    with app.batch_update(), app.suspend():
        try:
            yield
        except Exception as error:
            failure = error
    signal.signal(signal.SIGINT, handler)
    if failure is not None:
        raise failure


def _command(editor: list[str], path: Path, line: int) -> list[str]:
    if line < 1:
        return [*editor, str(path)]
    program = Path(editor[0]).name if editor else ""
    if program in _LINE_BY_GOTO:
        return [*editor, "--goto", f"{path}:{line}"]
    if program in _LINE_AFTER_NAME:
        return [*editor, f"{path}:{line}"]
    return [*editor, f"+{line}", str(path)]


async def edit_text(app: App[None], text: str, name: str, keep: Callable[[str], None]) -> None:
    """Edit text in a temporary file called `name`. `keep` gets it even if the editor fails."""
    folder = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="b4tui-")
    file = Path(folder.name, name)
    await asyncio.to_thread(file.write_text, text, "utf-8", "replace")
    try:
        await edit_file(app, file)
    finally:
        with suppress(FileNotFoundError):
            keep(await asyncio.to_thread(file.read_text, "utf-8-sig", "replace"))
        await asyncio.to_thread(folder.cleanup)
