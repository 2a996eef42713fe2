"""`inspect`: the console."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.options import (
    AllowOtherUsers,
    Cwd,
    DebugPort,
    EnvFile,
    Headers,
    Port,
    Url,
    find_target,
)
from b4tui.cli.support.printing import say_table, warn
from b4tui.core.app.folder import NoAppError, find_app
from b4tui.core.errors import B4Error

if TYPE_CHECKING:
    from b4tui.console.session.target import Target

commands = typer.Typer()


@commands.command()
def inspect(
    cwd: Cwd = None,
    env_file: EnvFile = None,
    port: Port = None,
    allow_other_users: AllowOtherUsers = False,
    debug_port: DebugPort = None,
    route: Annotated[str | None, typer.Option(help="Start on this route, such as /chat.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Open this thread.")] = None,
    url: Url = None,
    headers: Headers = None,
) -> None:
    """Open the console on an app, or on a running server."""
    if url is None and _on_terminal():
        cwd = _choose_app(cwd or Path())
    target = find_target(
        cwd,
        url,
        headers,
        env_file,
        port,
        allow_other_users=allow_other_users,
        debug_port=debug_port,
    )
    open_console(target, route, thread)


def open_console(
    target: Target,
    route: str | None = None,
    thread: str | None = None,
    note: str = "",
    notice: str = "",
) -> None:
    if not _on_terminal():
        raise B4Error("The console needs a terminal. In a script, use `b4tui run ROUTE MESSAGE`.")

    import gc

    # Start-up makes many objects and no garbage. The console turns collection on again.
    gc.disable()
    import asyncio

    from b4tui.ui.shell.app import run_console

    asyncio.run(run_console(target, route, thread, note, notice))


def _on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _choose_app(folder: Path) -> Path:
    """The root of the folder's app. At a monorepo's root, the user picks one."""
    try:
        return find_app(folder).root
    except NoAppError as error:
        if not (apps := error.below):
            raise
    roots = {str(number): app.root for number, app in enumerate(apps, 1)}
    rows = (
        [number, app.read_title(), os.path.relpath(app.root)]
        for number, app in zip(roots, apps, strict=True)
    )
    warn("This folder is not a B4 app, but has these below it.\n")
    say_table(["", "APP", "FOLDER"], rows, "")
    while (answer := typer.prompt("\nOpen which", default="1", err=True).strip()) not in roots:
        warn("Give the number of one of them.")
    return roots[answer]
