"""`memory list`, `search`, `inspect` and `recall`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.commands.memory.shared import Kind, Namespace, Status, Words, open_service, query_of
from b4tui.cli.support.options import AsJson, Cwd, Headers, Url, find_target
from b4tui.cli.support.printing import say_json, say_table, warn
from b4tui.core.errors import B4Error

if TYPE_CHECKING:
    from b4tui.console.memory.query import Query
    from b4tui.console.session.target import Target
    from b4tui.core.memory.records import Record

Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="The first N.")]

commands = typer.Typer()


@commands.command("list")
def list_records(
    words: Words = None,
    status: Status = "candidate",
    kind: Kind = None,
    namespace: Namespace = "",
    limit: Limit = None,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """List candidates, or other records, newest first."""
    query = query_of(words, status, kind, namespace)
    only_candidates = status == "candidate" and len(query.terms) == 1
    empty = "No candidates." if only_candidates else "No memory matches."
    _print(_find(find_target(cwd, url, headers), query, limit), empty, as_json=as_json)


@commands.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="QUERY")],
    status: Status = "all",
    kind: Kind = None,
    namespace: Namespace = "",
    limit: Limit = None,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Find records of any status by their words, in any script."""
    query = query_of(words, status, kind, namespace)
    records = _find(find_target(cwd, url, headers), query, limit)
    _print(records, "No memory matches.", as_json=as_json)


@commands.command()
def inspect(
    record_id: Annotated[str, typer.Argument(metavar="ID")],
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print a record as JSON."""
    target = find_target(cwd, url, headers)
    if target.app is None:
        from b4tui.cli.commands.memory.bare_server import candidates_named

        say_json(candidates_named(target, [record_id])[0].to_json())
        return
    with open_service(target) as memory_service:
        say_json(memory_service.get(record_id).to_json())


@commands.command()
def recall(
    words: Words = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", metavar="NAME", help="Needed if there are several.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The best N.")] = 8,
    cwd: Cwd = None,
    as_json: AsJson = False,
) -> None:
    """Run a query as the agent would, and show why each record comes back."""
    from b4tui.console.memory.change_wording import some_of
    from b4tui.console.memory.recall_explanation import explain

    with open_service(find_target(cwd)) as memory_service:
        known = [*memory_service.namespaces()]
        if known and namespace not in known and (namespace or len(known) > 1):
            raise B4Error(f"Give --namespace, in full, as one of:\n{some_of(known)}")
        found = explain(memory_service, namespace or "".join(known), " ".join(words or ()), limit)
    if found.note:
        warn(f"note: {found.note}")
    if as_json:
        say_json(
            [s.to_json() | {"indexPlace": found.place_in_index(s.record)} for s in found.results]
        )
        return
    rows = (
        [
            s.record.id,
            *("-" if s.score is None else f"{n:.3f}" for n in (s.score, s.relevance, s.recency)),
            f"{s.record.confidence:g}",
            *(str(place or "-") for place in (s.vector_rank, found.place_in_index(s.record))),
            s.record.content,
        ]
        for s in found.results
    )
    headings = ["ID", "SCORE", "RELEVANCE", "RECENCY", "CONFIDENCE", "VECTOR", "INDEX", "CONTENT"]
    say_table(headings, rows, "The agent would recall nothing.")


def _find(target: Target, query: Query, limit: int | None) -> list[Record]:
    if target.app is None:
        from b4tui.cli.commands.memory.bare_server import find

        return find(target, query, limit or -1)
    with open_service(target) as memory_service:
        return memory_service.read(lambda catalog: catalog.records(query, limit or -1))


def _print(records: Sequence[Record], empty: str, *, as_json: bool) -> None:
    if as_json:
        say_json([record.to_json() for record in records])
        return
    rows = ([r.id, r.status, r.kind, r.namespace, r.content] for r in records)
    say_table(["ID", "STATUS", "KIND", "NAMESPACE", "CONTENT"], rows, empty)
