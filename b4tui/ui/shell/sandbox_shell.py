"""Handing the terminal to a shell in the current thread's sandbox."""

from __future__ import annotations

import asyncio
import subprocess
import sys
import termios
from contextlib import suppress

from b4tui.console.sandbox.sandbox_facts import ask_for_sandbox, sandbox_limits
from b4tui.console.sandbox.shell_access import keep_awake, shell_command
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.ui.shell.base_app import ModelApp
from b4tui.ui.shell.external_editor import terminal_lent


async def open_shell(app: ModelApp) -> None:
    services, thread_id = app.model.services, app.model.threads.current.thread_id
    command = await shell_command(services, thread_id)
    assert thread_id is not None
    if not command or (info := await ask_for_sandbox(services, thread_id)) is None:
        raise B4Error("The runtime did not say how to open a shell. Try again.")
    limits = safe.line(", ".join(sandbox_limits(services, info)))
    awake = services.spawn(keep_awake(services, thread_id, info.idle_timeout_ms))
    try:
        with terminal_lent(app):
            terminal = sys.__stdout__
            print("\nThis is the thread's sandbox. exit returns to the console.", file=terminal)
            print(f"Limits: {limits}.", file=terminal, flush=True)
            try:
                # Its exit code is that of the user's last command, and so is no failure.
                await asyncio.to_thread(subprocess.run, command, check=False)
            finally:
                # A program inside can make the terminal type, and the console must not obey that.
                with suppress(termios.error):
                    termios.tcflush(0, termios.TCIFLUSH)
    except (OSError, ValueError) as error:
        raise B4Error(f"The shell did not start: {error}") from error
    finally:
        awake.cancel()
