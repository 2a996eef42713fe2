"""The `memory` command and its subcommands."""

import typer

from b4tui.cli.commands.memory import change, distill, export_import, read

memory = typer.Typer(help="Review and manage long-term memory.", no_args_is_help=True)
for module in (read, change, export_import, distill):
    memory.add_typer(module.commands)

commands = typer.Typer()
commands.add_typer(memory, name="memory")
