"""A prompt in words, the same for the screen and the command line."""

from __future__ import annotations

from dataclasses import dataclass

from b4tui.client.messages import json_or_text
from b4tui.console.calls import PREVIEW_ELLIPSIS, TurnCalls
from b4tui.core.jsontext import dump_json
from b4tui.core.permissions.rules import PATH_KEYS, Rule
from b4tui.core.prompts import Prompt
from b4tui.core.secrets import Secrets
from b4tui.core.text import revealed

_PATH_VERBS = {"readFile": "read", "writeFile": "write", "listDir": "list"}
_ADMITS = {
    "bash": "commands that start with this",
    "tool": "this tool, with any arguments",
    "subagent": "this subagent, with any input",
    "memory": "any replacement of a memory in this namespace",
}


@dataclass(frozen=True)
class RuleText:
    key: str
    pattern: str
    admits: str


@dataclass(frozen=True)
class PromptText:
    """Every field is safe to show, with hidden characters spelt out."""

    title: str
    body: str
    language: str
    notes: tuple[str, ...]
    rules: tuple[RuleText, ...]
    rule_note: str


def word_prompt(prompt: Prompt, calls: TurnCalls, secrets: Secrets) -> PromptText:
    def safe(text: str) -> str:
        return revealed(secrets.mask(text))

    def safe_line(text: str) -> str:
        return safe(text).replace("\n", "␊")

    title, body, language = _request(prompt, calls)
    notes = [str(prompt.detail["reason"])] if prompt.detail.get("reason") else []
    if _is_cut(prompt) and calls.full_arguments(prompt) is None:
        notes.append("The runtime sent only the start of this.")
    rules = tuple(RuleText(r.key, safe_line(r.pattern), _admits(r)) for r in prompt.rules)
    rule_note = ""
    if prompt.kind == "command":
        rule_note = "An allowed command is not confined to the workspace: it can read any file."
    return PromptText(
        safe_line(title), safe(body), language, tuple(map(safe_line, notes)), rules, rule_note
    )


def _request(prompt: Prompt, calls: TurnCalls) -> tuple[str, str, str]:
    """What is asked: a title, the whole of the thing, and the language that it is in."""
    match prompt.kind, prompt.detail:
        case "command", {"command": str(command)}:
            return "runBash wants to run", command, "bash"
        case "path", {"operation": str(operation), "path": str(path)}:
            verb = _PATH_VERBS.get(operation, "reach")
            return f"{operation} wants to {verb} outside the workspace", path, ""
        case "tool", {"toolName": str(name), "argsPreview": str(preview)}:
            arguments = calls.full_arguments(prompt) if _is_cut(prompt) else json_or_text(preview)
            if isinstance(arguments, dict):
                preview = dump_json(arguments, indent=2)
            return f"{name} wants to run with", preview, "json"
        case "subagent", {"subagentName": str(name), "inputPreview": str(preview)}:
            whole = calls.full_arguments(prompt) if _is_cut(prompt) else None
            return f"The agent wants to ask its subagent {name}", str(whole or preview), ""
        case "memory", {"identity": identity, "oldContent": old, "newContent": new}:
            return f"remember wants to replace {identity}", f"was: {old}\nnow: {new}", ""
    return "The app is waiting for approval", dump_json(prompt.detail, indent=2), "json"


def _is_cut(prompt: Prompt) -> bool:
    preview = prompt.detail.get("argsPreview") or prompt.detail.get("inputPreview")
    return isinstance(preview, str) and preview.endswith(PREVIEW_ELLIPSIS)


def _admits(rule: Rule) -> str:
    return "every path under this folder" if rule.key in PATH_KEYS else _ADMITS[rule.key]
