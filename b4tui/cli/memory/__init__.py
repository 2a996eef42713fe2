"""`memory`."""

import typer

from b4tui.cli.memory import changing, distilling, reading, transfer

memory = typer.Typer(help="Review and manage long-term memory.", no_args_is_help=True)
for module in (reading, changing, transfer, distilling):
    memory.add_typer(module.commands)

commands = typer.Typer()
commands.add_typer(memory, name="memory")
