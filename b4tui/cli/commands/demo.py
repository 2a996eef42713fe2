"""`demo`: the console on a copy of the sample app."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.commands.inspect import open_console
from b4tui.cli.support.options import find_target
from b4tui.core.errors import B4Error

# A copy of the sample that lacks this is from an earlier release.
NEWEST_PART = "src/app/discount"
OLDER_COPY = (
    "This demo is an older copy. `b4tui demo --reset` has more, but deletes its threads and edits."
)

commands = typer.Typer()


@commands.command()
def demo(
    reset: Annotated[bool, typer.Option("--reset", help="Start from a fresh copy.")] = False,
) -> None:
    """Open the console on a copy of the sample app."""
    from platformdirs import user_data_path

    folder = user_data_path("b4tui") / "demo"
    if reset and folder.exists():
        _remove(folder)
    if not folder.exists():
        from b4tui.demo.copying import copy_sample

        copy_sample(folder)
    inside_home = folder.is_relative_to(Path.home())
    place = f"~/{folder.relative_to(Path.home())}" if inside_home else str(folder)
    is_older = not (folder / NEWEST_PART).exists()
    open_console(find_target(folder), note=place, notice=OLDER_COPY if is_older else "")


def _remove(folder: Path) -> None:
    from b4tui.core.app.folder import App
    from b4tui.supervisor.sharing.ownership_lock import OwnershipLock

    ownership = OwnershipLock(App(folder))
    if not ownership.acquire():
        raise B4Error("The demo is open in another console. Quit that one first.")
    try:
        shutil.rmtree(folder)
    finally:
        ownership.release()
