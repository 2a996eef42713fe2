"""The report of `verify`, in the shape of B4's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from b4tui.console.config.app_check import Examination
from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.text.json_text import JsonObject


def verification(
    app: App, examined: Examination, findings: Sequence[Finding], b4s_own: JsonObject | None
) -> JsonObject:
    """B4's own checks where there are any, and then one more with all the findings."""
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
    places = {
        "appRoot": app.root,
        "configPath": app.config_file,
        "b4Dir": app.state_dir,
        "routesDir": app.root / str(description.config.get("appDir") or "src/app"),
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
    ]


def _failed(name: str, message: str) -> JsonObject:
    return {"name": name, "status": "failed", "error": {"message": message}}
