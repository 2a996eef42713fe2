"""`memory approve`, `reject`, `forget`, `move`, `undo` and `prune`."""

from __future__ import annotations

from typing import Annotated

import typer

from b4tui.cli.commands.memory.shared import DryRun, Ids, Namespace, open_service
from b4tui.cli.support.options import AsJson, Cwd, Headers, Url, Yes, find_target
from b4tui.cli.support.printing import confirm, say, say_json, say_table
from b4tui.core.text import safe

commands = typer.Typer()


@commands.command()
def approve(
    ids: Ids,
    dry_run: DryRun = False,
    cwd: Cwd = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Approve candidates, all or none. Of rivals, the newest stays active."""
    target = find_target(cwd, url, headers)
    if target.app is None and not dry_run:
        from b4tui.cli.commands.memory import bare_server

        approvals = bare_server.approve(target, bare_server.candidates_named(target, ids))
    else:
        with open_service(target) as memory_service:
            approvals = memory_service.preview(ids) if dry_run else memory_service.approve(ids)
    if as_json:
        say_json([approval.to_json() for approval in approvals])
        return
    verbs = ("would approve", "would supersede") if dry_run else ("approved", "superseded")
    for candidate, (action, other), _ in approvals:
        say(safe.line(f"{verbs[0]} {candidate.id} ({action})"))
        if other and action == "superseded":
            say(safe.line(f"{verbs[1]} {other.id}"))


@commands.command()
def reject(
    ids: Ids, yes: Yes = False, cwd: Cwd = None, url: Url = None, headers: Headers = None
) -> None:
    """Delete candidates. A record of any other status is refused."""
    target = find_target(cwd, url, headers)
    if target.app is None:
        from b4tui.cli.commands.memory import bare_server

        records = bare_server.candidates_named(target, ids)
        if not yes:
            confirm("A reject through a server cannot be undone.", "Reject for good?", "--yes")
        bare_server.reject(target, records)
    else:
        with open_service(target) as memory_service:
            memory_service.reject(ids)
    for id in dict.fromkeys(ids):
        say(safe.line(f"Rejected and deleted: {id}"))


@commands.command()
def forget(ids: Ids, cwd: Cwd = None) -> None:
    """Delete records of any status."""
    with open_service(find_target(cwd)) as memory_service:
        memory_service.forget(ids)
    for id in dict.fromkeys(ids):
        say(safe.line(f"Forgotten: {id}"))


@commands.command()
def move(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The folder's earlier name.")],
    cwd: Cwd = None,
) -> None:
    """Bring along the records from before the app's folder was renamed."""
    with open_service(find_target(cwd), notes=False) as memory_service:
        say(safe.line(memory_service.move_from(name)))


@commands.command()
def undo(
    list_only: Annotated[
        bool, typer.Option("--list", help="List what can be undone, next first.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", "--yes", "-y", help="Even over a later change.")
    ] = False,
    cwd: Cwd = None,
    as_json: AsJson = False,
) -> None:
    """Take back the last change that the console or a command made."""
    from b4tui.console.memory.change_wording import undone

    with open_service(find_target(cwd)) as memory_service:
        if list_only:
            entries = memory_service.change_log.entries()
        else:
            plan = memory_service.plan_undo()
            if plan.warnings and not force:
                warning = f"To undo: {safe.line(plan.entry.summary)}\n{plan.warning}"
                confirm(warning, "Undo anyway?", "--force")
            memory_service.undo(plan)
            entries = [plan.entry]
    if as_json:
        say_json([{"madeAt": entry.made_at, "summary": entry.summary} for entry in entries])
    elif list_only:
        say_table(["TIME", "CHANGE"], (entry[1:] for entry in entries), "Nothing to undo.")
    else:
        say(undone(entries[0].summary))


@commands.command()
def prune(
    cap: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Episodes to keep in each namespace [episodes.cap]."),
    ] = None,
    namespace: Namespace = "",
    dry_run: DryRun = False,
    cwd: Cwd = None,
    as_json: AsJson = False,
) -> None:
    """Delete expired records, and the oldest episodes past the cap."""
    from b4tui.console.memory.change_wording import pruned

    with open_service(find_target(cwd)) as memory_service:
        due = memory_service.due(namespace, cap)
        if not dry_run:
            memory_service.prune(due)
    if as_json:
        say_json({"deletedExpired": len(due.expired), "deletedOverCap": len(due.over_cap)})
    else:
        say(f"{'would prune' if dry_run else 'pruned'}: {pruned(due)}")
