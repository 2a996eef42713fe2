"""`client-tools`: the record of tool calls on AG-UI runs."""

from __future__ import annotations

from typing import Annotated

import typer

from b4tui.cli.support.options import Cwd, find_target, open_stores
from b4tui.cli.support.printing import say

client_tools = typer.Typer(help="Prune the record of AG-UI tool calls.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(client_tools, name="client-tools")


@client_tools.command()
def prune(
    retention: Annotated[
        int | None,
        typer.Option(min=1, max=31_536_000_000, metavar="MS", help="Default: as the config says."),
    ] = None,
    cwd: Cwd = None,
) -> None:
    """Delete the records that ended longer ago than both the retention and the TTL."""
    from b4tui.core.app.description import value_at
    from b4tui.core.config.deployment import Agui
    from b4tui.core.threads.client_tool_calls import SqliteClientToolCallStore, prune_cutoff

    with open_stores(find_target(cwd)) as stores:
        # Unlike a cached summary, this fails on a broken config, whose retention may be longer.
        settings = Agui.model_validate(value_at(stores.describe().config, "server", "agui") or {})
        before = prune_cutoff(
            retention or settings.client_tool_retention_ms, settings.client_tool_ttl_ms
        )
        if custom := stores.custom("clientTools"):
            say(f"pruned: {custom.call('prune', {'before': before})}")
        else:
            say(f"pruned: {SqliteClientToolCallStore(stores.app).prune(before=before)}")
