"""The program: its commands, and how a failure ends it."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from b4tui.cli.support.handover_to_b4 import hand_over, help_on_handover
from b4tui.cli.support.printing import say, warn
from b4tui.core.errors import B4Error

# In the order of the help. Each is a module with a `commands`, imported only if it is needed.
COMMANDS = (
    *("inspect", "demo", "init", "dev", "run", "check", "verify", "config", "routes", "threads"),
    *("permissions", "approvals", "memory", "context", "outputs", "tools", "start", "build"),
    *("eval", "client-tools"),
)
_ROOT_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


def main() -> None:
    arguments = _normalised(sys.argv[1:])
    try:
        hand_over(arguments, COMMANDS)
        _program(arguments[0])(arguments)
    except B4Error as error:
        warn(f"error: {error}")
        sys.exit(1)
    except Exception:
        from traceback import format_exc

        warn(f"{format_exc()}\nb4tui stopped on a fault of its own. Please report the text above.")
        sys.exit(1)


def _normalised(arguments: list[str]) -> list[str]:
    match arguments:
        case [group, option, *rest] if option.startswith("--cwd="):
            return _normalised([group, *option.split("=", 1), *rest])
        case ["--cwd", folder, command, *rest] if command[:1] != "-":
            return _normalised([command, *rest, "--cwd", folder])
        case [group, "--cwd", folder, command, *rest] if group in COMMANDS and command[:1] != "-":
            # B4 takes a group's --cwd before the subcommand.
            return [group, command, "--cwd", folder, *rest]
        case [first, *_] if first[:1] != "-" or first in _ROOT_OPTIONS:
            return arguments
    # A shell that asks for completions passes its words in the environment.
    completing = any(name in os.environ for name in ("_B4_COMPLETE", "_B4TUI_COMPLETE"))
    return ["--help" if completing else "inspect", *arguments]


def _program(command: str) -> typer.Typer:
    program = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    program.callback(epilog=help_on_handover())(_root)
    for name in [command] if command in COMMANDS else COMMANDS:
        program.add_typer(import_module(f"b4tui.cli.commands.{name.replace('-', '_')}").commands)
    return program


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"b4tui {version('b4tui')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The terminal console for B4.run agent apps. With no command, it opens the console."""
