"""Which build targets suit which kind of app."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import ValidationError

from b4tui.core.app.description import value_at
from b4tui.core.app.findings import Finding
from b4tui.core.app.traits import Traits
from b4tui.core.config.deployment import Vercel
from b4tui.core.text.json_text import JsonObject

PYTHON_TARGETS = ("python", "langsmith")
_COUNTERPARTS = {
    "node": 'Use "python", which writes a Dockerfile.',
    "hono": 'Use "python", or mount b4tui.sdk.create_app in FastAPI or Starlette.',
    "vercel": 'Use "python" for a container, or "langsmith" for a managed host.',
}


def target_fault(target: object, traits: Traits) -> str:
    """Why a target is for the other kind of app, if it is."""
    if traits.run_by_b4:
        return '"python" is for Python apps. Use "node".' if target == "python" else ""
    if isinstance(target, str) and target in _COUNTERPARTS:
        return f'"{target}" is a JavaScript host. {_COUNTERPARTS[target]}'
    return ""


def target_findings(config: JsonObject, traits: Traits) -> Iterator[Finding]:
    targets = value_at(config, "build", "targets")
    for target in targets if isinstance(targets, list) else ():
        if fault := target_fault(target, traits):
            yield Finding("error", "build.targets", fault, "B4_E1003")
    if _sets_up_vercel(config) and (fault := target_fault("vercel", traits)):
        yield Finding("error", "build.vercel", fault, "B4_E1003")


def _sets_up_vercel(config: JsonObject) -> bool:
    try:
        return Vercel.model_validate(value_at(config, "build", "vercel")) != Vercel()
    except ValidationError:  # It is absent, or has a finding of its own.
        return False
