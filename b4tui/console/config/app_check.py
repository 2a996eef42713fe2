"""All that is wrong with an app, as `check`, `verify` and the Config panel report it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from b4tui.console.context.files_model import skill_findings
from b4tui.console.rules.rule_service import RuleService, link_refusal
from b4tui.console.stores import Stores
from b4tui.core.app.description import AppDescription, value_at
from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import LANGGRAPH_CONFIG, App
from b4tui.core.app.install_command import install_for_app
from b4tui.core.app.routes import Route, prompt_files
from b4tui.core.app.summary import MODES
from b4tui.core.config.faults import check_config
from b4tui.core.env.env_file import MODE_VARIABLE, read_env_file
from b4tui.core.env.line_faults import EnvLine, env_lines
from b4tui.core.errors import AppError
from b4tui.core.models.providers import missing_key
from b4tui.core.permissions.prompt_links import LinkCheck, markdown_only
from b4tui.core.text.json_text import JsonObject
from b4tui.supervisor.node.dev_output import is_noise
from b4tui.supervisor.node.own_cli import ask_b4
from b4tui.supervisor.node.toolchain import ToolchainError

_CODE = re.compile(r"\s*\[(B4_E\d+)\]")


@dataclass(frozen=True)
class Examination:
    description: AppDescription | None
    """None if the config cannot be evaluated."""
    findings: list[Finding]
    env: list[EnvLine] = field(default_factory=list)
    missing_keys: list[str] = field(default_factory=list)


def examine(stores: Stores, rule_service: RuleService) -> Examination:
    """Examine the app without B4's own checks. Blocks."""
    app = stores.app
    try:
        description = stores.describe()
    except AppError as error:
        return Examination(None, [_fault(error), *rule_service.findings()])
    findings = check_config(description.config, app.kind)
    if fault := description.fault:
        # The runtime stops at the first of the faults that are listed already.
        known = any(fault.message.startswith(f"{f.path}: ") for f in findings if f.level == "error")
        findings += [] if known else [_fault(fault.error())]
        others = {route.fault for route in description.broken_routes} - {str(fault.error())}
        findings += [Finding("error", "", other) for other in sorted(others)]
    findings += description.findings
    if not app.traits.lists_graphs and (app.root / LANGGRAPH_CONFIG).is_file():
        problem = f"is not read, since {app.config_file.name} makes this a B4 app."
        findings.append(Finding("warning", LANGGRAPH_CONFIG, problem))
    findings += rule_service.findings()
    findings += _boundary(app, description)
    findings += prompt_file_findings(app, description.routes, partial(link_refusal, stores))
    lines, variables = [], dict(os.environ)
    with suppress(AppError):  # Then that is the fault.
        lines = env_lines(app, description.env_file)
        variables = read_env_file(app, description.env_file) | variables
    needs = _missing_keys(description, variables)
    findings += _environment(app, description, lines, variables, needs)
    findings.sort(key=lambda finding: finding.level)
    return Examination(description, findings, lines, list(needs))


def prompt_file_findings(
    app: App, routes: Sequence[Route], check: LinkCheck = markdown_only
) -> Iterator[Finding]:
    for file in prompt_files(app, routes):
        if warning := file.warning(check):
            yield Finding("warning", os.path.relpath(file.path, app.root), warning)
    yield from skill_findings(app, routes)


def _fault(error: AppError) -> Finding:
    key, _, problem = error.message.partition(": ")
    if key == "appDir" or key.startswith("shell."):
        return Finding("error", key, problem)
    if key.split(".")[0] == "sandbox":
        return Finding("error", key, problem, "B4_E1002")
    place = ":".join(str(part) for part in (error.file, error.line) if part)
    return Finding("error", place, error.message)


def _boundary(app: App, description: AppDescription) -> Iterator[Finding]:
    confinement = description.confinement
    if confinement.state == "unavailable":
        yield Finding("warning", "shell.confine", f"no bash rule counts. {confinement.reason}")
    for key in ("read", "write") if confinement.state == "on" else ():
        for name in value_at(description.config, "shell", key) or ():
            if not os.access(app.root / os.path.expanduser(name), os.F_OK):  # noqa: PTH111
                problem = f'there is no "{name}", and a command cannot create it.'
                yield Finding("warning", f"shell.{key}", problem)


def _missing_keys(description: AppDescription, variables: dict[str, str]) -> dict[str, str]:
    """The API keys that are not set, each with a model that needs it."""
    summarizer = value_at(description.config, "summarization", "model")
    models = [*description.models, *([summarizer] if isinstance(summarizer, str) else [])]
    return {key: model for model in models if (key := missing_key(model, variables))}


def _environment(
    app: App,
    description: AppDescription,
    lines: list[EnvLine],
    variables: dict[str, str],
    needs: dict[str, str],
) -> Iterator[Finding]:
    file = os.path.relpath(description.env_file, app.root)
    for line in lines:
        if line.surprise:
            yield Finding("warning", f"{file}:{line.line}", line.surprise)
    for key, model in needs.items():
        yield Finding(
            "warning", key, f"is not set, and the model {model} needs it. Set it in {file}."
        )
    for package in description.missing_packages:
        advice = f"In the app's folder, run: {install_for_app(app.root, package)}"
        yield Finding("error", package, f"a model needs this package. {advice}", "B4_E4001")
    mode = variables.get(MODE_VARIABLE)
    if app.traits.run_by_b4 and mode and mode not in MODES:
        problem = f"is no mode, so B4 ignores it. Use one of: {', '.join(MODES)}."
        yield Finding("error", MODE_VARIABLE, problem)


async def b4_findings(app: App) -> list[Finding]:
    """What a Node app's own `b4 check` says."""
    if not app.traits.run_by_b4:
        return []
    try:
        said = await ask_b4(app, "check")
    except ToolchainError as error:
        return [Finding("warning", "b4 check", f"did not run. {error}")]
    warnings = [line.lstrip("⚠ ") for line in said.stdout + said.stderr if _is_warning(line)]
    findings = [Finding("warning", "b4 check", text) for text in warnings]
    # It says that the app is valid before it has checked the config, so only its exit code counts.
    if said.code:
        errors = (line for line in said.stderr if not (is_noise(line) or _is_warning(line)))
        text = "\n".join(errors).strip()
        code = _CODE.search(text)
        message = _CODE.sub("", text).replace(f"{app.root}/", "") or f"exited with {said.code}."
        findings.append(Finding("error", "b4 check", message, code[1] if code else None))
    return findings


def _is_warning(line: str) -> bool:
    """Whether B4's line is a warning. Those about the sandbox are on stderr, the rest on stdout."""
    return line.startswith("⚠")


def combined(ours: Sequence[Finding], theirs: Sequence[Finding]) -> list[Finding]:
    """Our findings and B4's, errors first, without those that B4 only repeats."""
    codes = {finding.code for finding in ours if finding.code}
    fresh = [
        finding
        for finding in theirs
        if finding.code not in codes and not any(own.message in finding.message for own in ours)
    ]
    return sorted([*ours, *fresh], key=lambda finding: finding.level)


async def b4_report(app: App, env_file: Path | None) -> JsonObject | None:
    """The report of `b4 verify --json`, if there is one to be had."""
    if not app.traits.run_by_b4:
        return None
    try:
        said = await ask_b4(
            app, "verify", "--json", *(["--env-file", str(env_file)] * bool(env_file))
        )
        # Whatever the app's code prints comes first.
        start = len(said.stdout) - 1 - said.stdout[::-1].index("{")
        return dict(json.JSONDecoder().raw_decode("\n".join(said.stdout[start:]))[0])
    except (ToolchainError, ValueError):
        return None
