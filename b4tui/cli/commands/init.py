"""`init`: a new app, copied from the sample."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.support.printing import say
from b4tui.core.app.folder import LANGGRAPH_CONFIG, NODE_CONFIG
from b4tui.core.errors import B4Error

commands = typer.Typer()


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the sample app into a folder, as the start of your own."""
    from b4tui.demo.copying import SAMPLE, copy_sample

    names = {entry.name for entry in SAMPLE.iterdir()} | {NODE_CONFIG, LANGGRAPH_CONFIG}
    if taken := sorted(name for name in names if (folder / name).exists()):
        raise B4Error(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    copy_sample(folder)
    say(f"Wrote the sample app. Open it with:\n\n  cd {shlex.quote(str(folder))}\n  b4tui inspect")
