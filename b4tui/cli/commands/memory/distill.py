"""`memory consolidate` and `reflect`. In a Node app they go to B4 before they get here."""

from __future__ import annotations

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from b4tui.cli.commands.memory.shared import DryRun, Namespace, open_service
from b4tui.cli.support.options import Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say, warn
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.core.text.safe import SECRETS

if TYPE_CHECKING:
    from b4tui.console.memory.memory_service import MemoryService
    from b4tui.console.session.target import Target
    from b4tui.core.memory.lifecycle.distill import Batch

commands = typer.Typer()


@commands.command("consolidate", help="Have a model sum up each week of old episodes.")
@commands.command("reflect", help="Have a model draw insights from the records that are new.")
def distill(
    context: typer.Context,
    dry_run: DryRun = False,
    namespace: Namespace = "",
    model: Annotated[str | None, typer.Option(metavar="ID", help="Default: distill.model.")] = None,
    provider: Annotated[str | None, typer.Option(metavar="ID", help="Such as openai.")] = None,
    max_batches: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most model calls to make.")
    ] = None,
    cwd: Cwd = None,
    env_file: EnvFile = None,
) -> None:
    job: Literal["consolidate", "reflect"] = (
        "reflect" if context.info_name == "reflect" else "consolidate"
    )
    target = find_target(cwd, env_file=env_file)
    with open_service(target) as memory_service:
        if memory_service.notice:
            raise B4Error("Nothing was sent to a model. Fix the app first.")
        due = memory_service.batches(job, namespace)
        batches = due[: max_batches or memory_service.settings.distill.max_batches]
        for batch in batches if dry_run else ():
            say(f"would {job} {_name(batch)}")
        failed = (
            0 if dry_run or not batches else _run(target, memory_service, batches, model, provider)
        )
    done = f"{len(batches) - failed:,} {'due' if dry_run else 'done'}"
    say(f"{job}: {done}, {failed:,} failed, {len(due) - len(batches):,} left for later")
    if failed:
        raise typer.Exit(1)


def _run(
    target: Target,
    memory_service: MemoryService,
    batches: list[Batch],
    model: str | None,
    provider: str | None,
) -> int:
    """Distill the batches, and count the failures. One changes nothing, and stops no other."""
    from rich.console import Console
    from rich.progress import track

    from b4tui.console.stores.bridge_client import BridgeClient

    failed, shown = 0, sys.stderr.isatty()
    with closing(BridgeClient(target.local_app, target.env_file, SECRETS)) as bridge:
        bridge.open()
        bar = Console(stderr=True)
        for batch in track(
            batches, "Asking the model", console=bar, transient=True, disable=not shown
        ):
            request = [model, provider, batch.INSTRUCTIONS, batch.material]
            try:
                made = memory_service.distill(batch, bridge.call("distiller", "complete", request))
            except B4Error as error:
                failed += 1
                warn(f"error: {_name(batch)}: {error}")
            else:
                say(f"{_name(batch)} → {', '.join(record.id for record in made) or 'no insight'}")
    return failed


def _name(batch: Batch) -> str:
    days = f"{batch.records[0].event_time[:10]} to {batch.records[-1].event_time[:10]}"
    return safe.line(f"{batch.namespace}, {days}, {count(len(batch.records), 'record')}")
