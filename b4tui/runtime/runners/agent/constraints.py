"""What an agent's own code says of a call: its constraints, and the tools that always ask."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

from b4tui.core.permissions.rules import Mode, Rule, Verdict
from b4tui.core.text.characters import well_formed
from b4tui.runtime.approvals.gates import Refusal
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.tools.tool import call_app, preview

EVERY_TIME = "This tool asks every time, whatever the rules allow."

logger = logging.getLogger(__name__)

_ASKED = "The app asks about a call with these arguments."


@dataclass(frozen=True)
class MustAsk:
    """The rules, except that none of them admits one gate. They can still deny it."""

    policy: Judge
    gate: Rule
    reason: str

    @property
    def mode(self) -> Mode:
        return self.policy.mode

    def check(self, key: str, candidate: str) -> Verdict:
        verdict = self.policy.check(key, candidate)
        if Rule(key, candidate) != self.gate or verdict.decision == "deny" or self.mode == "bypass":
            return verdict
        return Verdict("unknown", reason=self.reason)


async def apply_constraint(
    name: str, constraint: Callable[[dict[str, Any]], object], arguments: Mapping[str, Any]
) -> Refusal | str | None:
    """A refusal, or the reason to ask a person, or None if the call may go on."""
    try:
        match await call_app(partial(constraint, deepcopy(dict(arguments)))):
            case True:
                return None
            case str(text) if text.strip():
                return Refusal("tool", name, text=well_formed(text))
            case {"approve": True, **rest} if rest.keys() <= {"reason"}:
                return preview(well_formed(str(rest.get("reason") or _ASKED)))
            case other:
                logger.error(
                    'The constraint on %s returned a %s. Return True, a text or {"approve": True}.',
                    name,
                    type(other).__name__,
                )
    except (Exception, SystemExit):
        logger.exception("The constraint on %s failed", name)
    return Refusal("tool", name, cause="(its constraint failed)")
