"""`config`: every setting, and where its value is from."""

from __future__ import annotations

from typing import Annotated

import typer

from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say_json, say_table, warn_findings
from b4tui.core.text.safe import SECRETS

commands = typer.Typer()


@commands.command()
def config(
    words: Annotated[list[str] | None, typer.Argument(help="Only keys with these words.")] = None,
    cwd: Cwd = None,
    env_file: EnvFile = None,
    as_json: AsJson = False,
) -> None:
    """Print every setting, with its default and where its value is from."""
    from b4tui.console.config.setting_rows import resolved, settings, spell
    from b4tui.core.config.faults import check_config
    from b4tui.core.text.characters import has_words

    with find_target(cwd, env_file=env_file).stores(SECRETS) as stores:
        description = stores.describe()
    warn_findings(check_config(description.config, stores.app.kind))
    listed = [
        s for s in settings(stores.app, description) if has_words(s.key.name, " ".join(words or ()))
    ]
    if as_json:
        say_json(resolved(listed))
        return
    rows = (
        [
            s.key.name,
            s.text,
            s.source if s.counts else "unused",
            spell(s.key, s.key.default),
            s.key.meaning,
        ]
        for s in listed
    )
    say_table(["KEY", "VALUE", "FROM", "DEFAULT", "MEANING"], rows, "No key has those words.")
