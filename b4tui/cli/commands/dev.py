"""`dev`: the supervised runtime without a screen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from b4tui.cli.support.options import AllowOtherUsers, Cwd, DebugPort, EnvFile, Port, find_target
from b4tui.cli.support.printing import say, warn

if TYPE_CHECKING:
    from b4tui.console.session.services import Services
    from b4tui.supervisor.reporting.log import LogLine

commands = typer.Typer()


@commands.command()
def dev(
    cwd: Cwd = None,
    env_file: EnvFile = None,
    port: Port = None,
    allow_other_users: AllowOtherUsers = False,
    debug_port: DebugPort = None,
) -> None:
    """Serve the app, and reload it on edits."""
    from b4tui.cli.support.command_runtime import with_runtime

    target = find_target(
        cwd,
        env_file=env_file,
        port=port,
        allow_other_users=allow_other_users,
        debug_port=debug_port,
    )
    with_runtime(target, _relay_log, watch=True)


async def _relay_log(services: Services) -> None:
    """Print the log until a signal. That is a server's normal end, so it exits 0 as in B4."""
    import asyncio
    import signal

    ended = asyncio.Event()
    for ending in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(ending, ended.set)
    services.connection.logged.connect(_print)
    await ended.wait()


def _print(line: LogLine) -> None:
    (warn if line.source == "stderr" else say)(line.text)
