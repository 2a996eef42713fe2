"""The rules that "always" can save for a prompt, from the narrowest to the widest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.permissions.rule_wording import coverage, hazard
from b4tui.core.permissions.rules import PATH_KEYS, Dialect, Rule

MAX_PREFIX_WORDS = 8
"""A longer command goes from all its words to this many in one step."""

_CONFINEMENT = {
    True: "It runs confined.",
    False: "It is not confined, so it can read and change any of your files.",
}
_IN_SANDBOX = "It runs in its thread's sandbox."
_NO_SANDBOX = "Without a sandbox, nothing confines it: it can read and change any of your files."


@dataclass(frozen=True)
class RuleProposal:
    """One choice for "always". Its texts quote the call, so mask them before showing them."""

    rules: tuple[Rule, ...]
    """A line of several commands needs one `bash` rule for each."""
    admits: str
    warning: str = ""
    """Why saving it asks twice. Empty if it does not."""


def proposals_for(
    prompt: ApprovalRequest,
    dialect: Dialect,
    *,
    console_saves: bool = True,
    sandboxed: bool = False,
) -> list[RuleProposal]:
    """The choices for "always". The first is the default; with none, it is not offered.

    Where the runtime does the saving, the only choice is the rule that it will save.
    """
    if prompt.gate is None or not prompt.rules:
        return []
    steps = list(_steps(prompt, prompt.gate, dialect)) if console_saves else []
    choices = dict.fromkeys(steps or [prompt.rules])
    return [propose(prompt, rules, dialect, sandboxed=sandboxed) for rules in choices]


def propose(
    prompt: ApprovalRequest, rules: tuple[Rule, ...], dialect: Dialect, *, sandboxed: bool = False
) -> RuleProposal:
    """The wording for any rules that answer this prompt, such as ones that the user edited."""
    sentences = [coverage("allow", rule, dialect) for rule in rules]
    if len(rules) > 1 and dialect == "words" and all(rule.key == "bash" for rule in rules):
        starts = " or ".join(f'"{rule.pattern}"' for rule in rules)
        sentences = [f"Admits commands whose first words are {starts}, with any arguments."]
    if prompt.kind == "command" and sandboxed and prompt.confined is not False:
        sentences.append(_IN_SANDBOX)
    elif prompt.kind == "command" and dialect == "prefix":
        sentences.append(_NO_SANDBOX)
    elif prompt.confined is not None:
        sentences.append(_CONFINEMENT[prompt.confined])
    warnings = [hazard(rule, dialect) for rule in rules]
    if prompt.protected:
        warnings.append(f"This is {prompt.protected}, so the agent could get past every rule.")
    return RuleProposal(rules, " ".join(sentences), next(filter(None, warnings), ""))


def _steps(prompt: ApprovalRequest, gate: Rule, dialect: Dialect) -> Iterator[tuple[Rule, ...]]:
    if gate.key in PATH_KEYS:
        yield (gate,)
        # No folder rule admits a protected path.
        for folder in () if prompt.protected else PurePosixPath(gate.pattern).parents:
            yield (Rule(gate.key, f"{folder}/".replace("//", "/")),)
    elif gate.key == "bash" and dialect == "prefix":
        yield (gate,)
        yield from ((Rule("bash", start),) for start in _line_starts(gate.pattern))
    elif gate.key == "bash":
        yield (Rule("exactBash", gate.pattern),)
        yield from _command_starts(gate.pattern)


def _line_starts(line: str) -> Iterator[str]:
    """The starts of a command line, in its own spacing, since B4 compares the raw text."""
    for words in range(min(len(line.split()) - 1, MAX_PREFIX_WORDS), 0, -1):
        yield line.removesuffix(line.split(maxsplit=words)[-1]).rstrip()


def _command_starts(line: str) -> Iterator[tuple[Rule, ...]]:
    from b4tui.core.permissions.bash_parser import parse_line  # slow to import

    parsed = parse_line(line)
    if parsed.obstacle:
        return
    for words in (None, *range(MAX_PREFIX_WORDS, 0, -1)):
        starts = dict.fromkeys(" ".join(command.words[:words]) for command in parsed.commands)
        yield tuple(Rule("bash", start) for start in starts)
