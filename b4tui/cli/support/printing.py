"""All that commands print goes through here, so that it is plain text with no secret in it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json

if TYPE_CHECKING:
    from b4tui.core.app.findings import Finding


def say(text: str, *, newline: bool = True) -> None:
    typer.echo(safe.prose(text), nl=newline)


def warn(text: str, *, newline: bool = True) -> None:
    """Print to stderr, which takes all that is not the command's result."""
    typer.echo(safe.prose(text), nl=newline, err=True)


def confirm(warning: str, question: str, flag: str) -> None:
    """Ask before going ahead. Without a terminal there is nobody to ask, so the answer is no."""
    if not sys.stdin.isatty():
        raise B4Error(f"{warning}\nNothing was done. To go ahead anyway, add {flag}.")
    warn(warning)
    typer.confirm(question, abort=True, err=True)


def confirm_saving(warning: str) -> None:
    """Ask before saving a rule that allows a lot. Without a terminal, the answer is no."""
    if not sys.stdin.isatty():
        raise B4Error(f"{warning} Add --yes to save it anyway.")
    confirm(warning, "Save it anyway?", "--yes")


def say_json(value: Any) -> None:
    say(json_text(value))


def json_text(value: Any) -> safe.Text:
    return safe.json(dump_json(value, indent=2))


def warn_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        warn(f"{finding.level}: {finding}")


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]], empty: str) -> None:
    """Print aligned columns, each row on one line. With no rows, `empty` goes to stderr."""
    from rich.cells import cell_len

    table = [[safe.line(cell) for cell in row] for row in (headings, *rows)]
    if len(table) == 1:
        warn(empty)
        return
    widths = [max(map(cell_len, column)) + 2 for column in zip(*table, strict=True)]
    lines = (
        "".join(c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        for row in table
    )
    say("\n".join(line.rstrip() for line in lines))
