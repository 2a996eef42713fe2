"""Handing the terminal to the user's editor, while runs go on behind it."""

from __future__ import annotations

import asyncio
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from textual.app import App

from b4tui.core.errors import B4Error


async def edit_file(app: App[None], path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    failure = None
    # An error that left `suspend` would leave the console suspended.
    with app.batch_update(), app.suspend():
        try:
            command = [*shlex.split(editor), str(path)]
            await asyncio.to_thread(subprocess.run, command, check=True)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            failure = error
    if failure is not None:
        raise B4Error(f"The editor {editor} failed: {failure} Check $EDITOR.") from failure


async def edit_text(app: App[None], text: str, name: str) -> str:
    """`name` lets the editor tell the language."""
    folder = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="b4tui-")
    try:
        file = Path(folder.name, name)
        await asyncio.to_thread(file.write_text, text, "utf-8", "replace")
        await edit_file(app, file)
        return await asyncio.to_thread(file.read_text, "utf-8-sig", "replace")
    finally:
        await asyncio.to_thread(folder.cleanup)
