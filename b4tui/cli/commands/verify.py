"""`verify`: whether an app is ready to serve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from b4tui.cli.commands.check import examine_app
from b4tui.cli.support.options import AsJson, Cwd, EnvFile, find_target
from b4tui.cli.support.printing import say_json, say_table, warn_findings
from b4tui.core.text.quantities import count

if TYPE_CHECKING:
    from b4tui.console.config.app_check import Examination
    from b4tui.core.app.description import AppDescription
    from b4tui.core.app.findings import Finding
    from b4tui.core.app.folder import App
    from b4tui.core.text.json_text import JsonObject

commands = typer.Typer()


@commands.command()
def verify(cwd: Cwd = None, env_file: EnvFile = None, as_json: AsJson = False) -> None:
    """Check that the app is ready to serve: all of `check`, its keys and its packages."""
    target = find_target(cwd, env_file=env_file)
    examined, findings, b4s_own = examine_app(target, preflight=True)
    report = _report(target.local_app, examined, findings, b4s_own)
    if as_json:
        say_json(report)
    else:
        rows = ([step["name"], step["status"], _detail(step)] for step in report["checks"])
        say_table(["CHECK", "STATUS", "DETAIL"], rows, "")
        warn_findings(findings)
    raise typer.Exit(int(report["status"] == "failed"))


def _report(
    app: App, examined: Examination, findings: Sequence[Finding], b4s_own: JsonObject | None
) -> JsonObject:
    """The report, in B4's shape: its own checks if there are any, then one with all findings."""
    checks = list(b4s_own["checks"]) if b4s_own else _preflight(app, examined)
    levels = {finding.level for finding in findings}
    status = "failed" if "error" in levels else "warning" if levels else "passed"
    checks.append({"name": "config", "status": status, "findings": [asdict(f) for f in findings]})
    failed = sum(check["status"] == "failed" for check in checks)
    return {
        "appRoot": str(app.root),
        "status": "failed" if failed else "passed",
        "counts": {"passed": len(checks) - failed, "failed": failed, "total": len(checks)},
        "checks": checks,
    }


def _preflight(app: App, examined: Examination) -> list[JsonObject]:
    description = examined.description
    if description is None:
        return [_failed("app", str(examined.findings[0]))]
    app_dir = description.config.get("appDir") or "src/app"
    places = {
        "appRoot": app.root,
        "configPath": app.config_file,
        "b4Dir": app.state_dir,
        "routesDir": app.root / ("" if app.traits.lists_graphs else str(app_dir)),
    }
    found = {"name": "app", "status": "passed"} | {name: str(at) for name, at in places.items()}
    if description.fault:
        return [found, _failed("routes", str(description.fault.error()))]
    keys, packages = examined.missing_keys, list(description.missing_packages)
    status = "warning" if keys or packages else "passed"
    return [
        found,
        {"name": "routes", "status": "passed", "routeCount": len(description.routes)},
        {"name": "deps", "status": status, "missingEnvVars": keys, "missingPackages": packages},
        *([_sandbox(description)] if description.confinement.sandbox else []),
    ]


def _sandbox(description: AppDescription) -> JsonObject:
    for finding in description.findings:
        if (finding.level, finding.path) == ("error", "sandbox.provider"):
            return _failed("sandbox", f"{finding.message} [B4_E2002]")
    return {"name": "sandbox", "status": "passed"}


def _failed(name: str, message: str) -> JsonObject:
    return {"name": name, "status": "failed", "error": {"message": message}}


def _detail(step: JsonObject) -> str:
    if error := step.get("error"):
        return str(error.get("message"))
    if missing := [*step.get("missingEnvVars", ()), *step.get("missingPackages", ())]:
        return f"missing {', '.join(missing)}"
    if "routeCount" in step:
        return count(step["routeCount"], "route")
    return f"Node {step['node']['version']}" if "node" in step else ""
