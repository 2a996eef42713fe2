"""`memory export` and `import`."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.commands.memory.shared import Kind, Namespace, Status, open_service, query_of
from b4tui.cli.support.options import AsJson, Cwd, find_target
from b4tui.cli.support.printing import say, say_json, warn
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import PRIVATE
from b4tui.core.text import safe
from b4tui.core.text.characters import printable_json
from b4tui.core.text.quantities import count

commands = typer.Typer()


@commands.command()
def export(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A new file. Default: stdout.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The same as FILE.")
    ] = None,
    query: Annotated[str, typer.Option(metavar="TEXT", help="Only what this search finds.")] = "",
    status: Status = "all",
    kind: Kind = None,
    namespace: Namespace = "",
    cwd: Cwd = None,
) -> None:
    """Write records exactly, as JSON Lines, with their embeddings."""
    from b4tui.console.memory.export_import import export_line

    file = output or file
    with open_service(find_target(cwd)) as memory_service, memory_service.catalog() as catalog:
        rows = catalog.rows(query_of([query], status, kind, namespace))
        lines = map(export_line, rows)
        if file is None or str(file) == "-":
            _write_to_stdout(lines)
        else:
            warn(f"Exported {count(_write_new(file, lines), 'record')} to {file}.")


@commands.command("import")
def import_records(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, or - for stdin.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace records that exist and differ.")
    ] = False,
    cwd: Cwd = None,
    as_json: AsJson = False,
) -> None:
    """Add the records of an export, all or none."""
    from b4tui.console.memory.export_import import read_lines

    target = find_target(cwd)
    try:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as source:
            lines = read_lines(source)
    except OSError as error:
        raise B4Error(f"Cannot read {file}: {error.strerror}.") from error
    with open_service(target) as memory_service:
        done = memory_service.import_lines(lines, overwrite=overwrite)
    if as_json:
        say_json(done._asdict())
    else:
        say(f"imported: {', '.join(f'{n:,} {name}' for name, n in done._asdict().items())}")


def _write_to_stdout(lines: Iterable[str]) -> None:
    """Print an export: with secrets masked on a terminal, else exactly, as it may be a backup."""
    if sys.stdout.isatty():
        lines = map(safe.json, lines)
    with suppress(OSError):  # Where the shell has made a file, that becomes private too.
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), PRIVATE)
    sys.stdout.buffer.writelines(map(_encoded, lines))


def _write_new(file: Path, lines: Iterable[str]) -> int:
    """Write an export to a new file. A failure removes it, so that half is never a backup."""
    try:
        with open(file, "xb", opener=partial(os.open, mode=PRIVATE)) as target:
            try:
                return sum(bool(target.write(_encoded(line))) for line in lines)
            except BaseException:
                file.unlink()
                raise
    except OSError as error:
        raise B4Error(f"Cannot write {file}: {error.strerror}. Choose another name.") from error


def _encoded(line: str) -> bytes:
    return f"{printable_json(line)}\n".encode()
