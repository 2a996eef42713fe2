"""`start`: the runtime for production, with no supervisor."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.support.options import Cwd
from b4tui.core.app.folder import find_app

commands = typer.Typer()


@commands.command()
def start(
    cwd: Cwd = None,
    host: Annotated[
        str, typer.Option(envvar="HOST", metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="PORT", min=0, max=65535, metavar="N", help="0 takes a free port.")
    ] = 8000,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Serve other machines without a src/auth.py.")
    ] = False,
) -> None:
    """Serve the app for production."""
    from b4tui.supervisor.python.child_command import python_command

    app = find_app(cwd or Path())
    command = python_command(app, "b4tui.runtime.deployed.start")
    arguments = [*command.arguments, str(app.root), host, str(port), *["--no-auth"] * no_auth]
    # The runtime takes this process's place, so that it gets the signals and gives the exit code.
    os.chdir(app.root)
    os.execve(arguments[0], arguments, command.environment)
