"""`memory export` and `import`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.memory.shared import Kind, Namespace, Status, open_library, query_of
from b4tui.cli.options import AsJson, Cwd, find_target
from b4tui.cli.output import SECRETS, say, say_json, warn
from b4tui.core.errors import B4Error
from b4tui.core.human import count
from b4tui.core.text import printable_json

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
    """Write records as JSON Lines, with their embeddings."""
    from b4tui.console.memory.transfer import export_line

    file = output or file
    with open_library(find_target(cwd)) as library, library.catalog() as catalog:
        rows = catalog.rows(query_of([query], status, kind, namespace))
        lines = _safe(map(export_line, rows))
        if file is None or str(file) == "-":
            sys.stdout.buffer.writelines(lines)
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
    from b4tui.console.memory.transfer import read_lines

    target = find_target(cwd)
    try:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as source:
            lines = read_lines(source)
    except OSError as error:
        raise B4Error(f"Cannot read {file}: {error.strerror}.") from error
    with open_library(target) as library:
        done = library.import_lines(lines, overwrite=overwrite)
    if as_json:
        say_json(done._asdict())
    else:
        say(f"imported: {', '.join(f'{n:,} {name}' for name, n in done._asdict().items())}")


def _safe(lines: Iterable[str]) -> Iterator[bytes]:
    masked = 0
    for line in lines:
        safe = SECRETS.mask(line)
        masked += safe != line
        yield f"{printable_json(safe)}\n".encode()
    if masked:
        warn(f"note: a secret from the environment was masked in {count(masked, 'record')}.")


def _write_new(file: Path, lines: Iterable[bytes]) -> int:
    """Half an export must not pass for a backup."""
    try:
        with file.open("xb") as target:
            try:
                return sum(bool(target.write(line)) for line in lines)
            except BaseException:
                file.unlink()
                raise
    except OSError as error:
        raise B4Error(f"Cannot write {file}: {error.strerror}. Choose another name.") from error
