"""A rule in plain words: what it covers, whether that is sweeping, and whether it counts."""

from __future__ import annotations

import re

from b4tui.core.permissions.rules import (
    EXACT_KEYS,
    KEYS,
    PATH_KEYS,
    Dialect,
    Effect,
    Entry,
    Policy,
    Rule,
)
from b4tui.core.text import revealed

# Programs that run whatever they are given.
_RUNNERS = (
    *("ash", "bash", "busybox", "csh", "dash", "fish", "ksh", "pwsh", "sh", "tcsh", "zsh"),
    *("awk", "bun", "deno", "lua", "node", "osascript", "perl", "php", "python", "ruby", "tsx"),
    *("builtin", "command", "env", "eval", "exec", "nice", "nohup", "setsid", "source", "time"),
    *("bunx", "doas", "npx", "ssh", "su", "sudo", "timeout", "uvx", "watch", "xargs"),
)
_VERSION = re.compile(r"[\d.]+$")
_EXACT = {
    "tool": "the tool {}, with any arguments",
    "subagent": "the subagent {}, with any input",
    "clientTool": "the client's tool {}",
}


def coverage(effect: Effect, rule: Rule, dialect: Dialect) -> str:
    """A sentence or two on what the rule matches under this runtime."""
    verb = "Admits" if effect == "allow" else "Refuses"
    if rule.key == "bash":
        return f"{verb} {_commands(effect, rule.pattern, dialect)}"
    if rule.key in EXACT_KEYS:
        return f"{verb} {_EXACT[rule.key].format(rule.pattern)}."
    if rule.key in PATH_KEYS:
        return f"{verb} {rule.key} on {_paths(rule.pattern)}, outside the workspace."
    if rule.key == "memory":
        return f'{verb} replacing any memory whose namespace starts with "{rule.pattern}".'
    return f'Does nothing: no runtime knows the key "{rule.key}".'


def sweep(rule: Rule, dialect: Dialect) -> str:
    """Why allowing this is as good as allowing everything; empty if it is not."""
    if rule.key in EXACT_KEYS:
        return ""
    if not rule.pattern.strip():
        return "An empty rule matches everything."
    if rule.key in PATH_KEYS and not rule.pattern.strip("/"):
        return "This covers every file on the machine."
    if rule.key != "bash":
        return ""
    first, *rest = rule.pattern.split()
    if dialect == "prefix" and not rest and (first.endswith("/") or _starts_a_runner(rule.pattern)):
        return "This is the start of a shell's or interpreter's name, which can run anything."
    arguments = [word for word in rest if not word.startswith("-") and not _is_runner(word)]
    if _is_runner(first) and not arguments:
        return f"{first} can run anything, so this allows every command."
    return ""


def remark(entry: Entry, policy: Policy) -> str:
    """Why the rule makes no difference; empty if it does."""
    if entry.key not in KEYS:
        return "dead: unknown key"
    if policy.mode == "bypass" or (entry.source == "saved" and policy.mode != "interactive"):
        return f"dead in {policy.mode} mode"
    if revealed(entry.pattern) != entry.pattern:
        return "suspect: it matches only text with the same hidden character"
    if entry.effect == "allow":
        if denial := next(policy.matching("deny", entry.key, entry.pattern), None):
            return f"shadowed by {denial}"
        if policy.reads_words(entry.key) and policy.check("bash", entry.pattern).reason:
            return "dead: not the start of a plain command"
        if entry.key in PATH_KEYS and entry.pattern[:1] not in ("", "/"):
            return "dead: paths are matched from /"
    first = next(policy.matching(entry.effect, entry.key, entry.pattern), entry)
    if first == entry:
        return ""
    if first.pattern.split() == entry.pattern.split():
        return f"duplicate of a {first.source} rule"
    return f"shadowed by {first}"


def _commands(effect: Effect, pattern: str, dialect: Dialect) -> str:
    if not pattern and (dialect == "prefix" or effect == "deny"):
        return "every command."
    if effect == "deny" and dialect == "words":
        return f'a line in which any command starts with "{pattern}".'
    if effect == "deny":
        return f'a line that starts with exactly "{pattern}". B4 misses "cd . && {pattern}".'
    if dialect == "words":
        return (
            f'commands whose first words are "{pattern}", with any arguments. '
            "Each other command in the line needs a rule of its own."
        )
    longer = "" if pattern[-1].isspace() else f'"{pattern}blk" and '
    return (
        f'any line that starts with "{pattern}". B4 looks no further, so that includes '
        f'{longer}"{pattern}; anything".'
    )


def _paths(pattern: str) -> str:
    if pattern.endswith("/"):
        return f"everything under {pattern}"
    return f'every path that starts with "{pattern}"' if pattern else "every path"


def _is_runner(word: str) -> bool:
    name = word.strip("'\"").rpartition("/")[2]
    return name == "." or _VERSION.sub("", name) in _RUNNERS


def _starts_a_runner(pattern: str) -> bool:
    return any(name.startswith(pattern.rpartition("/")[2]) for name in _RUNNERS)
