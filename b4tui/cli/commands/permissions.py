"""`permissions`: listing, testing and changing rules."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.options import AsJson, Cwd, Yes, find_target, open_stores
from b4tui.cli.support.printing import confirm_saving, say, say_json, say_table, warn
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rules import KEYS, Dialect, Effect, Entry, Rule
from b4tui.core.text import safe
from b4tui.core.text.safe import SECRETS

if TYPE_CHECKING:
    from b4tui.console.rules.rule_service import RuleService
    from b4tui.core.permissions.rule_state import RuleState


def _known_key(key: str) -> str:
    for known in KEYS:
        if known.lower() == key.lower():
            return known
    raise typer.BadParameter(f"use one of {', '.join(KEYS)}")


Key = Annotated[str, typer.Argument(callback=_known_key, help=f"One of {', '.join(KEYS)}.")]

permissions = typer.Typer(help="List, change and test permission rules.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(permissions, name="permissions")


@permissions.command("list")
def list_rules(cwd: Cwd = None, as_json: AsJson = False) -> None:
    """List the mode and every rule, with where each is from."""
    with _rule_service(cwd) as rule_service:
        state = _sound_state(rule_service)
    if as_json:
        rules = [asdict(entry) | {"remark": state.remark(entry) or None} for entry in state.entries]
        listed = None if state.limits else rules
        say_json({"mode": state.policy.mode, "modeSource": state.mode_source, "rules": listed})
        return
    warn(f"Mode: {state.policy.mode} ({state.mode_source})")
    if state.suspension:
        warn(state.suspension)
    rows = (
        [e.effect, e.key, safe.revealed(f'"{e.pattern}"'), e.source, state.remark(e)]
        for e in state.entries
    )
    headings = ["EFFECT", "KEY", "PATTERN", "SOURCE", "REMARK"]
    say_table(headings, rows, state.limits or "No rules.")


@permissions.command()
def allow(key: Key, pattern: str, yes: Yes = False, cwd: Cwd = None) -> None:
    """Save an allow rule."""
    _add(Entry("allow", key, pattern), cwd, yes=yes)


@permissions.command()
def deny(key: Key, pattern: str, cwd: Cwd = None) -> None:
    """Save a deny rule."""
    _add(Entry("deny", key, pattern), cwd)


@permissions.command()
def remove(
    key: Annotated[str, typer.Argument(help="As `permissions list` shows it.")],
    pattern: str,
    denial: Annotated[bool, typer.Option("--deny", help="Of two, remove the deny rule.")] = False,
    cwd: Cwd = None,
) -> None:
    """Remove a saved rule."""
    with _rule_service(cwd) as rule_service:
        state = _sound_state(rule_service)
        found = [e for e in state.entries if (e.key.lower(), e.pattern) == (key.lower(), pattern)]
        found = [entry for entry in found if entry.effect == "deny" or not denial]
        if not found:
            unknown = f'There is no such rule: {key} "{pattern}". See `b4tui permissions list`.'
            raise B4Error(state.limits or unknown)
        first = min(found, key=lambda entry: (entry.source != "saved", entry.effect))
        say(str(rule_service.change(remove=[first])))


@permissions.command()
def undo(cwd: Cwd = None) -> None:
    """Take back the last change of rules that b4tui made."""
    with _rule_service(cwd) as rule_service:
        say(str(rule_service.undo()))


@permissions.command("test")
def try_out(key: Key, pattern: str, cwd: Cwd = None, as_json: AsJson = False) -> None:
    """Print allow, deny or unknown for a command, path or tool, then the rule that decides."""
    from b4tui.core.permissions.rule_state import explain

    with _rule_service(cwd) as rule_service:
        state = _sound_state(rule_service)
        verdict = rule_service.test(state, key, pattern)
    if as_json:
        rules = [asdict(entry) for entry in verdict.deciding]
        result = {"decision": verdict.decision, "rules": rules, "reason": verdict.reason or None}
        say_json(result | ({} if verdict.confined is None else {"confined": verdict.confined}))
    else:
        say("\n".join([verdict.decision, *map(safe.revealed, explain(verdict, key, state))]))


def confirm_if_sweeping(effect: Effect, rule: Rule, dialect: Dialect, *, yes: bool) -> None:
    from b4tui.core.permissions.rule_wording import sweep

    if effect == "allow" and not yes and (warning := sweep(rule, dialect)):
        confirm_saving(warning)


def _add(entry: Entry, cwd: Path | None, *, yes: bool = False) -> None:
    from b4tui.core.permissions.rule_wording import coverage

    with _rule_service(cwd) as rule_service:
        confirm_if_sweeping(entry.effect, entry.rule, rule_service.dialect, yes=yes)
        before = rule_service.state()
        say(str(rule_service.change([entry])))
        say(coverage(entry.effect, entry.rule, rule_service.dialect))
        state = _sound_state(rule_service)
        if remark := state.remark(entry):
            warn(f"warning: this rule is {remark}.")
        if state.suspension and state.suspension != before.suspension:
            warn(f"warning: {state.suspension}")


@contextmanager
def _rule_service(cwd: Path | None) -> Iterator[RuleService]:
    from b4tui.console.rules.rule_service import RuleService
    from b4tui.core.app.traits import NO_RULES_FOR_GRAPHS

    target = find_target(cwd)
    if target.traits.lists_graphs:
        raise B4Error(NO_RULES_FOR_GRAPHS)
    with open_stores(target) as stores:
        yield RuleService(stores, target.journal(SECRETS).file)


def _sound_state(rule_service: RuleService) -> RuleState:
    """The rules, or an error if they cannot be read, since a verdict could then be wrong."""
    state = rule_service.state()
    if state.unread and (state.in_store or state.policy.mode == "interactive"):
        raise B4Error(state.problem)
    if state.problem:
        warn(f"warning: {state.problem}")
    return state
