"""`routes`: the app's routes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say_json, say_table, warn

if TYPE_CHECKING:
    from b4tui.core.app.folder import App
    from b4tui.core.app.routes import Route

commands = typer.Typer()


@commands.command()
def routes(cwd: Cwd = None, env_file: EnvFile = None, as_json: AsJson = False) -> None:
    """List the app's routes."""
    import asyncio

    from b4tui.supervisor.bridge_process import describe_app

    app = find_target(cwd, env_file=env_file).local_app
    description = asyncio.run(describe_app(app, env_file, partial=True))
    if description.fault and not description.broken_routes:
        raise description.fault.error()
    found = sorted(description.routes, key=lambda route: route.id)
    if as_json:
        _say_as_json(app, found)
    else:
        rows = ([route.id, route.kind, route.description] for route in found)
        say_table(["ROUTE", "KIND", "DESCRIPTION"], rows, "This app has no routes.")
    for route in description.broken_routes:
        warn(route.refusal)
    raise typer.Exit(int(bool(description.fault)))


def _say_as_json(app: App, found: list[Route]) -> None:
    listed = [
        {
            "id": route.id,
            "pathname": route.id,
            "kind": route.kind,
            "entryFile": str(app.root / route.entry_file),
            "routeDir": str((app.root / route.entry_file).parent),
            "segments": [segment.to_json() for segment in route.segments],
            **({"fault": route.fault} if route.fault else {}),
        }
        for route in found
    ]
    say_json({"appRoot": str(app.root), "routes": listed})
