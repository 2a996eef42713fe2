"""`check`, `verify` and `config`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say, say_json, say_table, warn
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
    examined, findings, _ = _examine(target, preflight=False)
    errors = sum(finding.level == "error" for finding in findings)
    confinement = examined.description.confinement if examined.description else Confinement()
    if as_json:
        status = "failed" if errors else "passed"
        listed = [asdict(finding) for finding in findings]
        root, state = str(target.local_app.root), confinement.state
        say_json({"appRoot": root, "status": status, "confinement": state, "findings": listed})
    else:
        _list(findings)
        routes = count(len(examined.description.routes) if examined.description else 0, "route")
        verdict = (
            f"The app has {count(errors, 'error')}" if errors else f"The app is valid: {routes}"
        )
        if confinement.summary and confinement.state != "unavailable":  # That is a finding.
            say(confinement.summary)
        say(f"{verdict}, {count(len(findings) - errors, 'warning')}.")
    raise typer.Exit(int(bool(errors)))


@commands.command()
def verify(cwd: Cwd = None, env_file: EnvFile = None, as_json: AsJson = False) -> None:
    """Check that the app is ready to serve: all of `check`, its keys and its packages."""
    from b4tui.console.config.verify_report import verification

    target = find_target(cwd, env_file=env_file)
    examined, findings, b4s_own = _examine(target, preflight=True)
    report = verification(target.local_app, examined, findings, b4s_own)
    if as_json:
        say_json(report)
    else:
        rows = ([step["name"], step["status"], _detail(step)] for step in report["checks"])
        say_table(["CHECK", "STATUS", "DETAIL"], rows, "")
        _list(findings)
    raise typer.Exit(int(report["status"] == "failed"))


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
    _list(check_config(description.config, stores.app.kind))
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


def _examine(
    target: Target, *, preflight: bool
) -> tuple[Examination, list[Finding], JsonObject | None]:
    import asyncio

    from b4tui.console.config.app_check import examine
    from b4tui.console.config.b4_check import b4_findings, b4_report, combined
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


def _list(findings: list[Finding]) -> None:
    for finding in findings:
        warn(f"{finding.level}: {finding}")


def _detail(step: JsonObject) -> str:
    if error := step.get("error"):
        return str(error.get("message"))
    if missing := [*step.get("missingEnvVars", ()), *step.get("missingPackages", ())]:
        return f"missing {', '.join(missing)}"
    if "routeCount" in step:
        return count(step["routeCount"], "route")
    return f"Node {step['node']['version']}" if "node" in step else ""
