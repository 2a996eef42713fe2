"""`routes`: the app's routes."""

from __future__ import annotations

import typer

from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say_json, say_table

commands = typer.Typer()


@commands.command()
def routes(cwd: Cwd = None, env_file: EnvFile = None, as_json: AsJson = False) -> None:
    """List the app's routes."""
    import asyncio

    from b4tui.supervisor.bridge_process import describe_app

    app = find_target(cwd, env_file=env_file).local_app
    found = sorted(asyncio.run(describe_app(app, env_file)).routes, key=lambda route: route.id)
    if not as_json:
        rows = ([route.id, route.kind, route.description] for route in found)
        say_table(["ROUTE", "KIND", "DESCRIPTION"], rows, "This app has no routes.")
        return
    listed = [
        {
            "id": route.id,
            "pathname": route.id,
            "kind": route.kind,
            "entryFile": str(app.root / route.entry_file),
            "routeDir": str((app.root / route.entry_file).parent),
            "segments": [segment.to_json() for segment in route.segments],
        }
        for route in found
    ]
    say_json({"appRoot": str(app.root), "routes": listed})
