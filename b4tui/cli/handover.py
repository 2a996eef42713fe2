"""In a Node app, what this program lacks goes to the app's own CLI."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from b4tui.core.app import NoAppError, find_app

_THEIR_SUBCOMMANDS = (["threads", "tail"], ["memory", "consolidate"], ["memory", "reflect"])
# These do not look upwards for the app, and take --cwd only before their subcommand.
_NEED_THE_ROOT = ("memory", "client-tools")


def hand_over(arguments: list[str], ours: Collection[str]) -> None:
    """Become that CLI, so that the streams, signals and exit code are its own. Else return."""
    command = arguments[0]
    if command[:1] == "-" or (command in ours and arguments[:2] not in _THEIR_SUBCOMMANDS):
        return
    folder, others = _without_cwd(arguments)
    try:
        app = find_app(Path(folder))
    except NoAppError:
        return
    if app.kind != "node":
        return
    from b4tui.supervisor.node.toolchain import find_b4

    if command in _NEED_THE_ROOT:
        arguments = [command, "--cwd", str(app.root), *others[1:]]
    b4 = str(find_b4(app))
    os.execv(b4, [b4, *(others if command == "threads" else arguments)])


def _without_cwd(arguments: list[str]) -> tuple[str, list[str]]:
    for index, argument in enumerate(arguments):
        if argument.startswith("--cwd="):
            return argument.partition("=")[2], arguments[:index] + arguments[index + 1 :]
        if argument == "--cwd" and arguments[index + 1 :]:
            return arguments[index + 1], arguments[:index] + arguments[index + 2 :]
    return ".", arguments
