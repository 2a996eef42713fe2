"""What a Node app's own `b4 check` and `b4 verify` say."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.text.json_text import JsonObject
from b4tui.supervisor.node.dev_output import is_noise
from b4tui.supervisor.node.own_cli import ask_b4
from b4tui.supervisor.node.toolchain import ToolchainError

_CODE = re.compile(r"\s*\[(B4_E\d+)\]")


async def b4_findings(app: App) -> list[Finding]:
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
