"""Every fault of a config, in either language, with the code that B4 gives it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from b4tui.core.app.description import INSTANCE, value_at
from b4tui.core.app.findings import Finding
from b4tui.core.app.traits import TRAITS, AppKind
from b4tui.core.config.build_targets import target_findings
from b4tui.core.config.keys import KEYS
from b4tui.core.config.parse import ConfigError, config_faults
from b4tui.core.text.json_text import JsonObject

_CODES = {
    "B4_E1010": r"agentsMd(\..*)?",
    "B4_E1009": r"memory(\.distill(\.retry(\..*)?)?)?",
    "B4_E1003": r"build\.(targets|vercel|reconcileVercelJson)(\..*)?",
    "B4_E1002": r"sandbox(\.[^.]*|\.security\..*)?",
}
_MISPLACED = {
    r"memory\.(?i:retry)": "It belongs in memory.distill.",
    r"memory(\.distill)?\.(?i:maxAttempts)": "It belongs in memory.distill.retry.",
    r"memory\.distill(\.retry)?\.baseDelay": "Distillation has no delay to set. Remove it.",
    r"build\.reconcileVercelJson": "It belongs in build.vercel.",
}
# At least this alike, a word differs from "distill" by one character.
_NEAR_MISS = 0.85
_IN_JAVASCRIPT = {
    "a dict": "an object",
    "a list": "an array",
    "True or False": "true or false",
    "not dict": "not an object",
    "not list": "not an array",
    "not str": "not a string",
    "not bool": "not a boolean",
    "not int": "not a number",
    "not float": "not a fraction",
    "not NoneType": "not null",
}


class _LiveObject:
    """A placeholder for a live object, which must not pass for a block of settings."""


def check_config(config: JsonObject, kind: AppKind) -> list[Finding]:
    """The findings for a config in the JSON form that the bridge reports."""
    faults = [*config_faults(_revived(config)), *_plain_values(config)]
    findings = [_finding(fault, kind) for fault in faults]
    if not TRAITS[kind].guards_access and "shell" in config:
        problem = "is a key of Python apps, which B4 ignores. To confine commands, use sandbox."
        findings = [finding for finding in findings if finding.path.split(".")[0] != "shell"]
        findings.append(Finding("warning", "shell", problem))
    findings += target_findings(config, TRAITS[kind])
    targets = value_at(config, "build", "targets")
    if config.get("toolOutput") and isinstance(targets, list) and "hono" in targets:
        problem = "the hono target has no disk to offload to. Remove this block, or that target."
        findings.append(Finding("error", "toolOutput", problem, "B4_E1005"))
    return findings


def _revived(value: Any) -> Any:
    if isinstance(value, dict):
        return _LiveObject() if INSTANCE in value else {k: _revived(v) for k, v in value.items()}
    return [_revived(item) for item in value] if isinstance(value, list) else value


def _plain_values(config: JsonObject) -> Iterator[ConfigError]:
    for key in KEYS:
        value = value_at(config, *key.path)
        if key.takes_instance and value is not None and value_at(value, INSTANCE) is None:
            yield ConfigError(key.path, "must be a live object or a function, not plain data.")


def _finding(fault: ConfigError, kind: AppKind) -> Finding:
    path, problem = ".".join(fault.path), fault.problem
    code = next((code for code, pattern in _CODES.items() if re.fullmatch(pattern, path)), None)
    if fault.unknown:
        advice = next((text for key, text in _MISPLACED.items() if re.fullmatch(key, path)), "")
        problem = f"unknown key. {advice}" if advice else problem
        if fault.path[0] == "memory" and (advice or _is_about_distill(fault.path)):
            code = "B4_E1009"
    if TRAITS[kind].run_by_b4:
        problem = re.sub("|".join(_IN_JAVASCRIPT), lambda word: _IN_JAVASCRIPT[word[0]], problem)
    # B4 passes over most unknown keys, and a later release may know this one.
    tolerated = TRAITS[kind].run_by_b4 and fault.unknown and code is None
    return Finding("warning" if tolerated else "error", path or "config", problem, code)


def _is_about_distill(path: tuple[str, ...]) -> bool:
    if len(path) == 2:
        return SequenceMatcher(None, path[1].lower(), "distill").ratio() >= _NEAR_MISS
    return path[1:-1] == ("distill",)
