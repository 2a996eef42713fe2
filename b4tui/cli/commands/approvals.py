"""`approvals`: the requests that wait, their answers and the grants."""

from __future__ import annotations

from typing import Annotated

import typer

from b4tui.cli.support.options import (
    AsJson,
    Cwd,
    EnvFile,
    Headers,
    Url,
    Yes,
    find_target,
    open_stores,
)
from b4tui.cli.support.printing import say, say_json, say_table
from b4tui.core.text import safe
from b4tui.core.text.quantities import age, local_time
from b4tui.core.text.safe import SECRETS

Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="The newest N.")]

approvals = typer.Typer(help="Answer what waits; see grants and decisions.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(approvals, name="approvals")


@approvals.command("list")
def list_waiting(
    cwd: Cwd = None,
    env_file: EnvFile = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """List the prompts that wait in any thread, oldest first."""
    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.cli.support.scripted_answers import find_waiting

    items = with_runtime(find_target(cwd, url, headers, env_file), find_waiting)
    if as_json:
        say_json([item.to_json() for item in items])
        return
    rows = (
        [
            item.request.id,
            item.thread_id,
            age(item.since),
            item.request.kind,
            safe.revealed(item.request.summary),
        ]
        for item in items
    )
    say_table(["ID", "THREAD", "AGE", "KIND", "ASKS"], rows, "Nothing is waiting.")


@approvals.command()
def answer(
    pairs: Annotated[
        list[str],
        typer.Argument(metavar="ID ANSWER...", help="A prompt's id, then once, always or deny."),
    ],
    rule: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="What always saves, if not just this call."),
    ] = None,
    reason: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="With deny: why, for the model.")
    ] = None,
    args: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="With once: all the arguments to run the call with."),
    ] = None,
    value: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="After an id alone: what its interrupt() returns."),
    ] = None,
    yes: Yes = False,
    cwd: Cwd = None,
    env_file: EnvFile = None,
    url: Url = None,
    headers: Headers = None,
) -> None:
    """Answer every prompt of one thread, and follow its run.

    A thread's id can stand for its only prompt, or with deny for all of them.
    Among several, `ID edit` and `ID value` take the next --args and the next --value.
    """
    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.cli.support.scripted_answers import ScriptedAnswers, send_reply

    reply = ScriptedAnswers.parse(
        pairs, rule, yes=yes, reasons=reason or (), args=args or (), values=value or ()
    )
    target = find_target(cwd, url, headers, env_file)
    if not with_runtime(target, lambda services: send_reply(services, reply)):
        raise typer.Exit(1)


@approvals.command()
def grants(limit: Limit = None, cwd: Cwd = None, as_json: AsJson = False) -> None:
    """List the grants that the runtime has issued, newest first. No token is shown."""
    from b4tui.console.approvals.grant_service import GrantService

    target = find_target(cwd)
    with open_stores(target) as stores:
        lines = GrantService(stores, target.journal(SECRETS)).lines(limit)
    if as_json:
        say_json([line.to_json() for line in lines])
        return
    rows = (
        [
            line.grant.interrupt_id,
            line.grant.thread_id,
            age(line.grant.issued_at),
            line.standing,
            line.asked,
        ]
        for line in lines
    )
    say_table(["ID", "THREAD", "AGE", "STATE", "FOR"], rows, "No grants.")


@approvals.command()
def log(
    query: Annotated[str, typer.Argument(help="Only decisions with these words.")] = "",
    limit: Limit = None,
    cwd: Cwd = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the answers that prompts were given, newest first."""
    from b4tui.core.approvals.decision_log import DecisionLog

    decisions = DecisionLog(find_target(cwd, url).journal(SECRETS).file).search(query, limit)
    if as_json:
        say_json([decision.to_json() for decision in decisions])
        return
    rows = (
        [
            local_time(d.decided_at),
            d.thread_id,
            f"{d.label} by {d.decided_by}" if d.decided_by else d.label,
            ", ".join(d.rules),
            safe.revealed(d.summary),
        ]
        for d in decisions
    )
    say_table(["WHEN", "THREAD", "ANSWER", "RULE", "ASKED"], rows, "No decisions.")


@approvals.command()
def prune(
    retention: Annotated[
        int | None,
        typer.Option(min=1, max=31_536_000_000, metavar="MS", help="Default: as the config says."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    cwd: Cwd = None,
) -> None:
    """Delete the grants that ended longer ago than the retention."""
    from b4tui.console.approvals.grant_service import GrantService

    target = find_target(cwd)
    with open_stores(target) as stores:
        grant_service = GrantService(stores, target.journal(SECRETS))
        before = grant_service.cutoff(retention)
        if dry_run:
            number = grant_service.count_prunable(before)
            say("The app's own store cannot count." if number is None else f"prunable: {number}")
        else:
            say(f"pruned: {grant_service.prune(before)}")
