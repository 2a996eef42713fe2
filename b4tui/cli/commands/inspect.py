"""`inspect` and `demo`: the console, on an app or on a copy of the sample."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.options import AllowOtherUsers, Cwd, EnvFile, Headers, Port, Url, find_target
from b4tui.cli.support.printing import say_table, warn
from b4tui.core.app.folder import App, NoAppError, find_app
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
    route: Annotated[str | None, typer.Option(help="Start on this route, such as /chat.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Open this thread.")] = None,
    url: Url = None,
    headers: Headers = None,
) -> None:
    """Open the console on an app, or on a running server."""
    if url is None and _on_terminal():
        cwd = _choose_app(cwd or Path())
    target = find_target(cwd, url, headers, env_file, port, allow_other_users=allow_other_users)
    _open_console(target, route, thread)


def _open_console(
    target: Target, route: str | None = None, thread: str | None = None, note: str = ""
) -> None:
    if not _on_terminal():
        raise B4Error("The console needs a terminal. In a script, use `b4tui run ROUTE MESSAGE`.")

    import gc

    # Start-up makes many objects and no garbage. The console turns collection on again.
    gc.disable()
    import asyncio

    from b4tui.console.session.console_model import ConsoleModel
    from b4tui.ui.shell.app import run_console

    asyncio.run(run_console(ConsoleModel(target, route, thread), note))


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


@commands.command()
def demo(
    reset: Annotated[bool, typer.Option("--reset", help="Start from a fresh copy.")] = False,
) -> None:
    """Open the console on a copy of the sample app."""
    from platformdirs import user_data_path

    folder = user_data_path("b4tui") / "demo"
    if reset and folder.exists():
        _remove(folder)
    if not folder.exists():
        from b4tui.demo.copying import copy_sample

        copy_sample(folder)
    inside_home = folder.is_relative_to(Path.home())
    place = f"~/{folder.relative_to(Path.home())}" if inside_home else str(folder)
    _open_console(find_target(folder), note=place)


def _remove(folder: Path) -> None:
    from b4tui.supervisor.sharing.ownership_lock import OwnershipLock

    ownership = OwnershipLock(App(folder))
    if not ownership.acquire():
        raise B4Error("The demo is open in another console. Quit that one first.")
    try:
        shutil.rmtree(folder)
    finally:
        ownership.release()
