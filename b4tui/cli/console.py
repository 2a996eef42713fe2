"""`inspect`: the console."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.options import AllowOtherUsers, Cwd, EnvFile, Headers, Port, Url, find_target
from b4tui.cli.output import SECRETS
from b4tui.core.errors import B4Error

if TYPE_CHECKING:
    from b4tui.console.target import Target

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
    target = find_target(cwd, url, headers, env_file, port, allow_other_users=allow_other_users)
    open_console(target, route, thread)


def open_console(
    target: Target, route: str | None = None, thread: str | None = None, note: str = ""
) -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise B4Error("The console needs a terminal. In a script, use `b4tui run ROUTE MESSAGE`.")

    import gc

    # Start-up makes many objects and no garbage. The console turns collection on again.
    gc.disable()
    import asyncio

    from b4tui.console.model import ConsoleModel
    from b4tui.ui.app import run_console

    asyncio.run(run_console(ConsoleModel(target, SECRETS, route, thread), note))
