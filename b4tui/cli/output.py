"""All that commands print goes through here, so that it is plain text with no secret in it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

import typer

from b4tui.core.jsontext import dump_json
from b4tui.core.secrets import Secrets, secret_values
from b4tui.core.text import one_line, printable, printable_json

SECRETS = Secrets(secret_values(os.environ))
"""Every secret that this process has met."""


def say(text: str, *, newline: bool = True) -> None:
    typer.echo(printable(SECRETS.mask(text)), nl=newline)


def warn(text: str, *, newline: bool = True) -> None:
    """To stderr: anything that is not the command's result."""
    typer.echo(printable(SECRETS.mask(text)), nl=newline, err=True)


def say_json(value: Any) -> None:
    say(json_text(value))


def json_text(value: Any) -> str:
    return printable_json(SECRETS.mask(dump_json(value, indent=2)))


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]], empty: str) -> None:
    """Aligned columns, each row on one line. With no rows, `empty` goes to stderr."""
    from rich.cells import cell_len

    table = [[one_line(SECRETS.mask(cell)) for cell in row] for row in (headings, *rows)]
    if len(table) == 1:
        warn(empty)
        return
    widths = [max(map(cell_len, column)) + 2 for column in zip(*table, strict=True)]
    lines = (
        "".join(c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        for row in table
    )
    say("\n".join(line.rstrip() for line in lines))
