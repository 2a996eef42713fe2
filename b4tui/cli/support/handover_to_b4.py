"""In a Node app, what this program lacks or cannot do there goes to the app's own CLI."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

from b4tui.core.app.folder import App, app_at_or_above, find_app

# What the help lists. Any other word that is no command of ours goes to B4 as well.
_THEIR_COMMANDS = {
    "add": "Print a blueprint.",
    "build": "Build the app for deployment.",
    "client-tools": "Prune the records of client tool calls.",
    "docs": "Print B4's docs.",
    "eval": "Run the app's evals.",
    "start": "Serve the app for production.",
    "test": "Run the app's scenarios.",
    "typegen": "Generate the types of routes and tools.",
    "threads tail": "Follow a thread's run.",
    "memory consolidate": "Summarise old episodes.",
    "memory reflect": "Derive insights from memories.",
}
# These do not look upwards for the app, and take --cwd only before their subcommand.
_NEED_THE_ROOT = ("memory", "client-tools")


def hand_over(arguments: list[str], ours: Collection[str]) -> None:
    """Become B4's CLI if the command is its, so the streams, signals and exit code are too."""
    command = arguments[0]
    theirs = command in _THEIR_COMMANDS or " ".join(arguments[:2]) in _THEIR_COMMANDS
    if command[:1] == "-" or (command in ours and not theirs):
        return
    folder, others = _without_cwd(arguments)
    app = app_at_or_above(Path(folder))
    if app is None and theirs and command not in ours:
        find_app(Path(folder))  # Its error says more than "No such command".
    if app is None or not app.traits.run_by_b4:
        return
    if command in _NEED_THE_ROOT:
        arguments = [command, "--cwd", str(app.root), *others[1:]]
    become_b4(app, others if command == "threads" else arguments)


def become_b4(app: App, arguments: list[str]) -> NoReturn:
    from b4tui.supervisor.node.toolchain import find_b4

    b4 = str(find_b4(app))
    os.execv(b4, [b4, *arguments])


def help_on_handover() -> str:
    """The end of `--help`. A `\\b` line keeps its paragraph from being wrapped."""
    rows = _THEIR_COMMANDS | {"run ROUTE": "With no message: run it on the JSON from stdin."}
    lines = (f"  {name:20}{purpose}" for name, purpose in rows.items())
    return "\n".join(["\b", "In a Node app, these go to B4's own CLI:", *lines])


def _without_cwd(arguments: list[str]) -> tuple[str, list[str]]:
    for index, argument in enumerate(arguments):
        if argument.startswith("--cwd="):
            return argument.partition("=")[2], arguments[:index] + arguments[index + 1 :]
        if argument == "--cwd" and arguments[index + 1 :]:
            return arguments[index + 1], arguments[:index] + arguments[index + 2 :]
    return ".", arguments
