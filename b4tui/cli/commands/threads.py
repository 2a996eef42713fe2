"""`threads`: listing, reading, searching, forking and deleting threads, and saving evals."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.options import AsJson, Cwd, Headers, Url, Yes, find_target, open_stores
from b4tui.cli.support.printing import say, say_json, say_table, warn
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import write_new
from b4tui.core.text import safe
from b4tui.core.text.safe import SECRETS

if TYPE_CHECKING:
    from b4tui.console.session.services import Services
    from b4tui.console.session.target import Target
    from b4tui.console.threads.indexed_search import Found

TITLE_CELLS = 30

ThreadId = Annotated[str, typer.Argument(metavar="ID")]

threads = typer.Typer(
    help="List, search, read, export, fork and delete threads.", no_args_is_help=True
)
commands = typer.Typer()
commands.add_typer(threads, name="threads")


class Format(StrEnum):
    markdown = "markdown"
    json = "json"


@threads.command("list")
def list_threads(
    query: Annotated[str, typer.Argument(help="Only threads with these words.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The newest N.")] = None,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """List threads, newest first. No runtime is started."""
    from b4tui.console.threads.thread_list import ThreadDirectory
    from b4tui.core.text.quantities import age

    target = find_target(cwd, url, headers)
    with open_stores(target) if target.app else nullcontext() as stores:
        entries = ThreadDirectory(target.app, target.journal(SECRETS), stores).entries(limit, query)
    if as_json:
        say_json([vars(entry.thread) | {"title": entry.title} for entry in entries])
        return
    rows = (
        [e.thread.thread_id, e.state, age(e.thread.updated_at), e.thread.route or "", e.title]
        for e in entries
    )
    say_table(["ID", "STATE", "AGE", "ROUTE", "TITLE"], rows, "No threads.")


@threads.command()
def show(
    thread_id: ThreadId,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Print a thread's transcript."""
    say(_text(find_target(cwd, url, headers), thread_id, as_json=as_json))


@threads.command()
def export(
    thread_id: ThreadId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A new file to write.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: by the file's name, else markdown.")
    ] = None,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Write a thread as Markdown or JSON."""
    named_json = form is None and output is not None and output.suffix.lower() == ".json"
    as_json = as_json or named_json or form == Format.json
    text = _text(find_target(cwd, url, headers), thread_id, as_json=as_json)
    if output is None:
        say(text)
    else:
        write_new(output, f"{text}\n")


@threads.command()
def calls(thread_id: ThreadId, cwd: Cwd = None, as_json: AsJson = False) -> None:
    """List a thread's model calls. With --json, their requests and replies too."""
    from b4tui.console.model_calls.call_list import list_calls
    from b4tui.console.model_calls.call_report import COLUMNS, call_json, call_row
    from b4tui.core.model_calls.call_files import CallFiles

    # The stores' summary names the env file, whose secrets are to be masked.
    with open_stores(find_target(cwd)) as stores:
        found = list_calls(CallFiles(stores.app, thread_id))
        if not found and all(row.thread_id != thread_id for row in stores.threads().rows(None)):
            raise B4Error(f"There is no thread {thread_id}. `threads list` shows the ids.")
    if as_json:
        say_json([call_json(stores.app, thread_id, call) for call in found])
    else:
        say_table(COLUMNS, map(call_row, found), "This thread has no model calls on record.")


@threads.command()
def search(
    text: str, cwd: Cwd = None, url: Url = None, headers: Headers = None, as_json: AsJson = False
) -> None:
    """Find text in the messages, answers and tool calls of every thread."""
    from b4tui.console.threads.indexed_search import IndexedSearch, newest_first

    target = find_target(cwd, url, headers)
    found: list[Found] = []

    def take(batch: list[Found]) -> None:
        if batch and not as_json:
            _say_found(batch, headings=not found)
        found.extend(batch)

    with open_stores(target) if target.app else nullcontext() as stores:
        indexed = IndexedSearch(target, target.journal(SECRETS), stores, text)
        for batch in indexed.from_index():
            take(batch)
    if indexed.unsettled:
        from b4tui.cli.support.command_runtime import with_runtime
        from b4tui.console.threads.text_search import find_in_the_rest

        async def find(services: Services) -> None:
            async for batch in find_in_the_rest(services, indexed):
                take(batch)

        with_runtime(target, find)
    if as_json:
        say_json(
            [
                {"thread_id": entry.thread.thread_id, "title": entry.title, "excerpt": hit.excerpt}
                for entry, hits in newest_first(found)
                for hit in hits
            ]
        )
    elif not found:
        warn("No thread has that text.")


def _say_found(found: list[Found], *, headings: bool) -> None:
    """Print rows as they come. Later ones are not known yet, so the columns have set widths."""
    from rich.cells import set_cell_size

    rows = [("ID", "TITLE", "FOUND")] if headings else []
    rows += [(e.thread.thread_id, e.title, hit.excerpt) for e, hits in found for hit in hits]
    say(
        "\n".join(
            f"{safe.line(id):<10}  {set_cell_size(safe.line(title), TITLE_CELLS)}  {excerpt}"
            for id, title, excerpt in rows
        )
    )


@threads.command()
def fork(
    thread_id: ThreadId,
    turn: Annotated[int, typer.Option(min=0, metavar="N", help="How many turns to keep.")],
    model: Annotated[str | None, typer.Option(help="Another model for its agent.")] = None,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Make a new thread with the first N turns, and print its id."""
    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.console.threads.forking import PRESENT_FILES, fork_thread
    from b4tui.protocol.sandboxes import TOKEN_KEY

    body, target = {"turn": turn, "model": model}, find_target(cwd, url, headers)
    thread = with_runtime(target, lambda services: fork_thread(services, thread_id, body))
    if TOKEN_KEY in thread.metadata:
        warn(PRESENT_FILES)
    if as_json:
        say_json(vars(thread))
    else:
        say(thread.thread_id)


@threads.command("save-eval")
def save_eval(
    thread_id: ThreadId,
    name: Annotated[str, typer.Argument(help="It becomes the name of the file.")],
    run: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="A tool that really runs in a replay. Repeatable."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Save principal.KEY or middleware.KEY too. Repeatable."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace an eval of that name.")
    ] = False,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Save a thread as an eval under its route's evals/, and print the file."""
    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.console.evals.saving import SavedEval, propose_eval, require_own_runtime, save_eval

    async def save(services: Services) -> SavedEval:
        proposal = await propose_eval(services, thread_id)
        proposal.tick_to_run(run or ())
        proposal.tick_to_keep(keep or ())
        return await save_eval(target, proposal, name, replace=replace)

    target = find_target(cwd, url, headers)
    require_own_runtime(target)
    saved = with_runtime(target, save)
    if as_json:
        say_json(vars(saved))
    else:
        say(os.path.relpath(target.local_app.root / saved.file))
        for note in saved.notes:
            warn(note)
    if not saved.passed:
        raise typer.Exit(1)


@threads.command()
def delete(
    thread_id: ThreadId,
    yes: Yes = False,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
) -> None:
    """Delete a thread and its history."""
    from b4tui.cli.support.command_runtime import with_runtime

    async def remove(services: Services) -> None:
        client = await services.connection.client()
        await client.get_thread(thread_id)
        await client.delete_thread(thread_id)
        services.forget(thread_id)

    target = find_target(cwd, url, headers)
    if not yes and sys.stdin.isatty():
        typer.confirm("Delete this thread and its history for good?", abort=True, err=True)
    with_runtime(target, remove)
    warn(f"Deleted {thread_id}.")


def _text(target: Target, thread_id: str, *, as_json: bool) -> str:
    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.console.threads.whole_thread import read_thread

    export = with_runtime(target, lambda services: read_thread(services, thread_id))
    return export.text(as_json=as_json)
