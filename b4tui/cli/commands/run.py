"""`run`: one turn, without the console."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.support.handover_to_b4 import become_b4
from b4tui.cli.support.options import (
    AsJson,
    Cwd,
    EnvFile,
    Headers,
    Params,
    Url,
    find_target,
    json_object,
    named_values,
)
from b4tui.core.app.folder import app_at_or_above
from b4tui.core.text.safe import SECRETS

commands = typer.Typer()


@commands.command()
def run(
    route: Annotated[str, typer.Argument(help="Such as /chat or /chat#agent.")],
    message: Annotated[
        str | None, typer.Argument(help="Without it, JSON on stdin is the input.")
    ] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Continue this thread.")] = None,
    param: Params = None,
    context: Annotated[
        str | None, typer.Option(metavar="JSON", help="A graph's context. Its thread keeps it.")
    ] = None,
    cwd: Cwd = None,
    env_file: EnvFile = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Run one turn. The answer goes to stdout, all else to stderr.

    On a terminal it asks about tool calls. Elsewhere it leaves them waiting, and exits 1.
    """
    only_b4s_options = not (thread or param or env_file or headers or as_json or "#" in route)
    if message is None and context is None and only_b4s_options:
        _hand_to_b4(route, cwd, url)

    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.cli.support.run_turn import Request, take_turn

    parameters = named_values(param)
    target = find_target(cwd, url, headers, env_file)
    request = Request(
        route,
        message,
        _piped_input(route) if message is None else None,
        parameters,
        thread,
        report=as_json or message is None,
        context=None if context is None else json_object(context, "--context"),
    )
    if not with_runtime(target, lambda services: take_turn(services, request)):
        raise typer.Exit(1)


def _hand_to_b4(route: str, cwd: Path | None, url: str | None) -> None:
    """In a Node app, become B4's own `run`, whose scripts must see no difference."""
    app = app_at_or_above(cwd or Path())
    if app is None or not app.traits.run_by_b4:
        return
    from b4tui.supervisor.node.toolchain import ToolchainError

    if url is not None:
        from b4tui.console.session.headers import RequestHeaders

        if RequestHeaders(find_target(cwd, url), SECRETS).remembered():
            return  # B4 cannot send them.
    options = [*(["--cwd", str(cwd)] if cwd else []), *(["--url", url] if url else [])]
    try:
        become_b4(app, ["run", route, *options])
    except ToolchainError:
        if url is None:
            raise


def _piped_input(route: str) -> object:
    from b4tui.console.threads.run_input import parse_json
    from b4tui.core.app.routes import Route
    from b4tui.core.errors import B4Error

    if sys.stdin.isatty():
        raise typer.BadParameter("give one, or pipe JSON to stdin", param_hint="MESSAGE")
    try:
        return parse_json(Route.parse(route), sys.stdin.buffer.read())
    except B4Error as error:
        raise typer.BadParameter(str(error), param_hint="stdin") from error
