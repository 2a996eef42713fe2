"""`outputs`: the tool outputs that were saved to files."""

from __future__ import annotations

import sys
import time
from contextlib import closing, suppress
from typing import Annotated

import typer

from b4tui.cli.support.options import AsJson, Cwd, find_target, open_stores
from b4tui.cli.support.printing import say, say_json, say_table, warn
from b4tui.core.errors import AppError
from b4tui.core.text.safe import SECRETS

outputs = typer.Typer(help="List and read offloaded tool outputs.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(outputs, name="outputs")


@outputs.command("list")
def list_outputs(cwd: Cwd = None, as_json: AsJson = False) -> None:
    """List workspace/tool-outputs/, newest first. No runtime is started."""
    from b4tui.console.outputs.listing import read_listing
    from b4tui.core.text.quantities import size

    target = find_target(cwd)
    with open_stores(target) as stores:
        output_listing = read_listing(stores, target.journal(SECRETS))
    if as_json:
        say_json([output.to_json() for output in output_listing.outputs])
        return
    now = time.time()
    rows = (
        [o.file.name, o.file.tool, size(o.file.size), o.age, o.time_left(now), o.thread_id]
        for o in output_listing.outputs
    )
    say_table(
        ["NAME", "TOOL", "SIZE", "AGE", "KEPT FOR", "THREAD"], rows, output_listing.when_empty
    )
    if output_listing.outputs:
        warn(output_listing.usage)


@outputs.command()
def show(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As listed, or a stub's path.")],
    raw: Annotated[bool, typer.Option("--raw", help="Do not indent or decode JSON.")] = False,
    cwd: Cwd = None,
) -> None:
    """Print an output, with JSON indented and a JSON string decoded."""
    from b4tui.console.outputs.document import OutputBytes, OutputDocument
    from b4tui.console.outputs.forms import RAW

    target, last = find_target(cwd), "\n"
    with closing(OutputBytes(target.local_app, name)) as source:
        # Only evaluating the app makes its secrets known: the cached summary holds none.
        with open_stores(target) as stores, suppress(AppError):
            stores.describe()
        for text in OutputDocument(source, RAW if raw else source.form).texts():
            say(text, newline=False)
            last = text[-1:] or last
    if last != "\n" and (not raw or sys.stdout.isatty()):
        say("")
