"""`b4tui memory`."""

import typer

memory = typer.Typer(help="Review and manage long-term memory.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(memory, name="memory")
