"""`check`: what is wrong with an app."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say, say_json, warn_findings
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.text.quantities import count
from b4tui.core.text.safe import SECRETS

if TYPE_CHECKING:
    from b4tui.console.config.app_check import Examination
    from b4tui.console.session.target import Target
    from b4tui.core.app.findings import Finding
    from b4tui.core.text.json_text import JsonObject

commands = typer.Typer()


@commands.command()
def check(cwd: Cwd = None, env_file: EnvFile = None, as_json: AsJson = False) -> None:
    """Validate the config, the routes and the saved rules."""
    target = find_target(cwd, env_file=env_file)
    examined, findings, _ = examine_app(target, preflight=False)
    errors = sum(finding.level == "error" for finding in findings)
    confinement = examined.description.confinement if examined.description else Confinement()
    if as_json:
        status = "failed" if errors else "passed"
        listed = [asdict(finding) for finding in findings]
        root, state = str(target.local_app.root), confinement.state
        say_json({"appRoot": root, "status": status, "confinement": state, "findings": listed})
    else:
        warn_findings(findings)
        routes = count(len(examined.description.routes) if examined.description else 0, "route")
        verdict = (
            f"The app has {count(errors, 'error')}" if errors else f"The app is valid: {routes}"
        )
        if confinement.summary and confinement.state != "unavailable":  # That is a finding.
            say(confinement.summary)
        say(f"{verdict}, {count(len(findings) - errors, 'warning')}.")
    raise typer.Exit(int(bool(errors)))


def examine_app(
    target: Target, *, preflight: bool
) -> tuple[Examination, list[Finding], JsonObject | None]:
    """Our examination, all findings and, for a `preflight`, the report of `b4 verify`."""
    import asyncio

    from b4tui.console.config.app_check import b4_findings, b4_report, combined, examine
    from b4tui.console.rules.rule_service import RuleService

    async def side_by_side() -> tuple[Examination, list[Finding], JsonObject | None]:
        ours, theirs, report = await asyncio.gather(
            asyncio.to_thread(examine, stores, RuleService(stores, target.journal(SECRETS).file)),
            b4_findings(stores.app),
            b4_report(stores.app, target.env_file) if preflight else asyncio.sleep(0),
        )
        return ours, combined(ours.findings, theirs), report

    with target.stores(SECRETS) as stores:
        return asyncio.run(side_by_side())
