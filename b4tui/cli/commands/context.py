"""`context`: what the model is told."""

from __future__ import annotations

from functools import partial
from typing import Annotated

import typer

from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say, say_json, warn
from b4tui.core.text.safe import SECRETS

commands = typer.Typer()


@commands.command()
def context(
    route: Annotated[str, typer.Argument(help="Such as /chat.")],
    cwd: Cwd = None,
    env_file: EnvFile = None,
    as_json: AsJson = False,
) -> None:
    """Print the system prompt that a new thread gets. Its parts and tools are on stderr."""
    from b4tui.console.config.app_check import prompt_file_findings
    from b4tui.console.context.prompt_preview import (
        CERTAINTIES,
        prompt_parts,
        tool_tokens,
        tools_part,
    )
    from b4tui.console.rules.rule_service import link_refusal
    from b4tui.core.app.routes import find_route
    from b4tui.core.errors import B4Error
    from b4tui.core.system_prompt.assembly import PART_TITLES, system_prompt

    with find_target(cwd, env_file=env_file).stores(SECRETS) as stores:
        description = stores.describe()
        if description.fault and not description.broken_routes:
            raise description.fault.error()
        found = find_route(description.routes, route)
        if found.fault:
            raise B4Error(found.refusal)
        parts = prompt_parts(stores, description, found)
        tools = tools_part(stores.app, found)
        for finding in prompt_file_findings(stores.app, [found], partial(link_refusal, stores)):
            warn(f"warning: {finding}")
    prompt = system_prompt(part.text for part in parts)
    if as_json:
        fields = ("name", "text", "certainty", "tokens")
        listed = [{field: getattr(part, field) for field in fields} for part in parts]
        offered = [tool | {"tokens": tool_tokens(tool)} for tool in tools.tools]
        say_json({"systemPrompt": prompt, "parts": listed, "tools": offered})
        return
    for part in (*parts, tools):
        if part.text or part.certainty != "exact":
            doubt = "" if part.certainty == "exact" else f" {CERTAINTIES[part.certainty]}"
            names = f" ({', '.join(tool['name'] for tool in part.tools)})" if part.tools else ""
            warn(f"{PART_TITLES[part.name]}{names}: about {part.tokens:,} tokens.{doubt}")
    say(prompt)
