"""A rule in plain words: what it covers, whether that is sweeping, and whether it counts."""

from __future__ import annotations

import re
from pathlib import Path

from b4tui.core.permissions.rules import (
    BASH_KEYS,
    EXACT_KEYS,
    KEYS,
    LINE_KEYS,
    PATH_KEYS,
    Dialect,
    Effect,
    Entry,
    Policy,
    Rule,
)
from b4tui.core.text.characters import revealed
from b4tui.core.text.secrets import MASK

# Programs that run whatever they are given.
_RUNNERS = (
    *("ash", "bash", "busybox", "csh", "dash", "fish", "ksh", "pwsh", "sh", "tcsh", "zsh"),
    *("awk", "bun", "deno", "lua", "node", "osascript", "perl", "php", "python", "ruby", "tsx"),
    *("builtin", "command", "env", "eval", "exec", "nice", "nohup", "setsid", "source", "time"),
    *("bunx", "doas", "npx", "ssh", "su", "sudo", "timeout", "uvx", "watch", "xargs"),
)
# The first words of commands that delete or overwrite, given the right arguments.
_DESTRUCTIVE = (
    *("chmod", "chown", "cp", "dd", "find", "kill", "killall", "ln", "mkfs", "mv", "pkill"),
    *("rm", "rmdir", "rsync", "sed", "shred", "tar", "tee", "truncate", "unlink"),
    *("git branch", "git checkout", "git clean", "git push", "git rebase", "git reset"),
    *("git restore", "git rm", "git stash", "git switch"),
    *("docker rm", "docker system", "kubectl delete", "terraform apply", "terraform destroy"),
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
    if rule.key in LINE_KEYS and dialect == "prefix":
        return f'Does nothing: B4 does not know the key "{rule.key}".'
    if rule.key in LINE_KEYS:
        return f"{verb} {_line(effect, rule)}"
    if rule.key in EXACT_KEYS:
        return f"{verb} {_EXACT[rule.key].format(rule.pattern)}."
    if rule.key in PATH_KEYS:
        return f"{verb} {rule.key} on {_paths(effect, rule, dialect)}."
    if rule.key == "memory":
        return f'{verb} replacing any memory whose namespace starts with "{rule.pattern}".'
    return f'Does nothing: no runtime knows the key "{rule.key}".'


def sweep(rule: Rule, dialect: Dialect) -> str:
    """Why allowing this is as good as allowing everything; empty if it is not."""
    if rule.key in (*EXACT_KEYS, *LINE_KEYS):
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


def hazard(rule: Rule, dialect: Dialect) -> str:
    """Why a prompt asks twice before it saves this rule; empty if it does not."""
    if warning := sweep(rule, dialect):
        return warning
    if rule.key == "bash" and _is_destructive(rule.pattern):
        return f'With other arguments, "{rule.pattern}" can delete or overwrite your work.'
    if rule.key == "writeFile" and rule.pattern.endswith("/"):
        return f"The agent could overwrite the files under {rule.pattern}."
    if rule.key == "readFile" and Path.home().is_relative_to(rule.pattern):
        return "This covers your home folder, with its keys and passwords."
    return ""


def remark(entry: Entry, policy: Policy) -> str:
    """Why the rule makes no difference; empty if it does."""
    if entry.key not in KEYS:
        return "dead: unknown key"
    if entry.key in LINE_KEYS and policy.dialect == "prefix":
        return "dead: B4 does not know this key"
    if policy.mode == "bypass" or (entry.source == "saved" and policy.mode != "interactive"):
        return f"dead in {policy.mode} mode"
    if revealed(entry.pattern) != entry.pattern:
        return "suspect: it matches only text with the same hidden character"
    keys = BASH_KEYS if entry.key in LINE_KEYS else (entry.key,)
    denials = (found for key in keys for found in policy.matching("deny", key, entry.pattern))
    if entry.effect == "allow" and (denial := next(denials, None)):
        return f"shadowed by {denial}"
    if fault := pattern_fault(entry, policy.dialect):
        return f"dead: {fault}"
    first = next(policy.matching(entry.effect, entry.key, entry.pattern), entry)
    if first == entry:
        return ""
    if first.pattern.split() == entry.pattern.split():
        return f"duplicate of a {first.source} rule"
    return f"shadowed by {first}"


def pattern_fault(entry: Entry, dialect: Dialect) -> str:
    """Why nothing can match the rule's pattern; empty if something can."""
    if MASK in entry.pattern:
        return "it holds a mask in place of a secret"
    if entry.key in PATH_KEYS:
        return _path_fault(entry, dialect)
    if (entry.effect, entry.key, dialect) == ("allow", "bash", "words"):
        from b4tui.core.permissions.bash_parser import parse_line  # slow to import

        return "not the start of a plain command" if parse_line(entry.pattern).obstacle else ""
    return ""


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
        f'any line that starts with "{pattern}". Anything may follow it, so that includes '
        f'{longer}"{pattern}; anything".'
    )


def _line(effect: Effect, rule: Rule) -> str:
    if effect == "deny":
        return f'a line in which any command is exactly "{rule.pattern}", confined or not.'
    if rule.key == "hostBash":
        return (
            f'exactly "{rule.pattern}", unconfined: with all your files and the network. '
            "The agent can change what it finds in the workspace, such as a script or .git/config."
        )
    return f'exactly "{rule.pattern}", and no other line.'


def _paths(effect: Effect, rule: Rule, dialect: Dialect) -> str:
    pattern = rule.pattern
    is_folder = pattern.endswith("/") or not pattern
    paths = f"everything under {pattern}" if pattern else "every path"
    if not is_folder:
        paths = f'every path that starts with "{pattern}"'
    if dialect == "prefix":
        return f"{paths}, outside the workspace"
    if effect == "deny":
        return f"{paths}, in the workspace or outside it"
    if is_folder:
        return f"{paths}, except protected paths"
    if rule.key == "listDir":
        return f"{pattern} and the folders under it"
    return f"{pattern}, and nothing beside it"


def _path_fault(entry: Entry, dialect: Dialect) -> str:
    """Why no path can match. Only the Python runtime resolves a deny rule's path."""
    pattern = entry.pattern
    if "*" in pattern:
        return "a path has no wildcards"
    if pattern != pattern.strip():
        return "it starts or ends with a space"
    if entry.effect == "deny" and dialect == "words":
        return ""
    if pattern[:1] not in ("", "/"):
        return "paths are matched from /"
    return "paths are matched without . or .. or //" if re.search(r"/\.{0,2}/", pattern) else ""


def _is_destructive(pattern: str) -> bool:
    """Whether a command that starts so is one of `_DESTRUCTIVE`, or can be continued into one."""
    first, *rest = (word.strip("'\"\\").rpartition("/")[2] for word in pattern.split())
    if _is_runner(first):  # as in `sudo rm`
        return any(word in _DESTRUCTIVE for word in rest)
    for program, *action in map(str.split, _DESTRUCTIVE):
        # An option may stand before the action, as in `git -C docs reset`.
        if program == first and (
            not action or not rest or rest[0][:1] == "-" or action == rest[:1]
        ):
            return True
    return False


def _is_runner(word: str) -> bool:
    name = word.strip("'\"").rpartition("/")[2]
    return name == "." or _VERSION.sub("", name) in _RUNNERS


def _starts_a_runner(pattern: str) -> bool:
    return any(name.startswith(pattern.rpartition("/")[2]) for name in _RUNNERS)
