"""`init`: a new app, copied from the sample or the blank one."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.support.printing import confirm, say
from b4tui.core.app.folder import LANGGRAPH_CONFIG, NODE_CONFIG
from b4tui.core.errors import B4Error

NAMES_SHOWN = 3

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    blank: Annotated[
        bool, typer.Option("--blank", help="Write only the few files that an app needs.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Write among other files unasked.")] = False,
) -> None:
    """Start an app of your own in a folder, from the sample app or a blank one."""
    from b4tui.demo.copying import BLANK, SAMPLE, copy_app, copy_sample

    names = {entry.name for entry in (BLANK if blank else SAMPLE).iterdir()}
    names |= {NODE_CONFIG, LANGGRAPH_CONFIG}
    if taken := sorted(name for name in names if (folder / name).exists()):
        raise B4Error(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    # A new project has hidden files already, such as .git and .venv.
    if not yes and (others := sorted(entry.name for entry in folder.glob("[!.]*"))):
        listed = ", ".join(others[:NAMES_SHOWN]) + " and more" * (len(others) > NAMES_SHOWN)
        confirm(f"{folder} holds other files: {listed}.", "Write the app among them?", "--yes")
    if blank:
        copy_app(BLANK, folder)
    else:
        copy_sample(folder)
    what = "a blank app" if blank else "the sample app"
    say(f"Wrote {what}. Open it with:\n\n  cd {shlex.quote(str(folder))}\n  b4tui inspect")
