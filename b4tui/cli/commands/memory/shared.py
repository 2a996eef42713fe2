"""The options and helpers that the `memory` commands share."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.printing import warn
from b4tui.core.text.safe import SECRETS

if TYPE_CHECKING:
    from b4tui.console.memory.memory_service import MemoryService
    from b4tui.console.memory.query import Query
    from b4tui.console.session.target import Target

Ids = Annotated[list[str], typer.Argument(metavar="ID...")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and do nothing.")]
Namespace = Annotated[
    str, typer.Option(metavar="PREFIX", help="Only namespaces that start so.", show_default=False)
]
Status = Annotated[
    str, typer.Option("--status", metavar="STATUS", help="candidate, active, superseded or all.")
]
Kind = Annotated[
    str | None, typer.Option("--kind", metavar="KIND", help="semantic, episodic or reflection.")
]
Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="QUERY", help="Words, and filters such as tag:vip or time:-7d."),
]


@contextmanager
def open_service(target: Target, *, notes: bool = True) -> Iterator[MemoryService]:
    """The app's memory service, opened without starting a runtime."""
    from b4tui.console.memory.change_wording import stranded
    from b4tui.console.memory.memory_service import MemoryService

    if target.app and target.app.traits.lists_graphs:
        warn("note: These commands do not cover the LangGraph store. F5 in the console shows it.")
    with target.stores(SECRETS) as stores:
        memory_service = MemoryService.open(stores, target.journal(SECRETS).file)
        if memory_service.notice:
            warn(f"note: {memory_service.notice}")
        if notes and (former := memory_service.former_workspace()):
            warn(f"note: {stranded(former)} To move them: b4tui memory move {shlex.quote(former)}")
        yield memory_service


def query_of(words: list[str] | None, status: str, kind: str | None, namespace: str) -> Query:
    """The query that the options make. A `status:` among the words beats the option's default."""
    from b4tui.console.memory.query import Query, Term

    query = Query.parse(" ".join(words or ()))
    if status != "all" and all(term.field != "status" for term in query.terms):
        query += (Term("status", name) for name in status.split(","))
    query += (Term("kind", name) for name in (kind or "").split(",") if name)
    return query + ([Term("namespace", f"{namespace}*")] if namespace else [])
