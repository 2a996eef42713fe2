"""The answers to a thread's requests, staged until each has one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.permissions.rules import Entry, Rule
from b4tui.core.text.json_text import JsonObject, dump_json

QUOTED_CHARS = 200


@dataclass(frozen=True)
class StagedAnswer:
    request: ApprovalRequest
    answer: Answer
    rules: Sequence[Rule] = ()
    """The rules that "always" saves."""
    revoke: Sequence[Entry] = ()
    """The rules that the user agreed to remove, since they would overrule this denial."""
    reason: str = ""
    args: JsonObject | None = None
    value: Any = None

    @property
    def full(self) -> FullAnswer:
        return FullAnswer(self.answer, self.reason, self.args, self.value)

    @property
    def label(self) -> str:
        """The answer in a word."""
        has_value = self.request.takes_value and self.answer != "deny"
        return "edited" if self.args is not None else "value" if has_value else self.answer


@dataclass(frozen=True)
class StagedAnswers:
    """A thread's requests and their answers so far. Frozen, so only its holder can change it."""

    requests: tuple[ApprovalRequest, ...] = ()
    staged: Mapping[str, StagedAnswer] = field(default_factory=dict)
    """The answers by request id, in the order given."""
    overruled: Mapping[str, Sequence[Entry]] = field(default_factory=dict)
    """The saved rules under which B4 would run a call despite its denial, by request id."""

    @property
    def next_request(self) -> ApprovalRequest | None:
        return next((request for request in self.requests if request.id not in self.staged), None)

    @property
    def follow_ups(self) -> list[str]:
        """The message that gives the reasons which the runtime cannot take, if there are any."""
        lines = [
            f"I denied {_quoted(staged.request.summary)}. My reason: {staged.reason}"
            for staged in self.staged.values()
            if staged.reason and "reason" not in staged.request.accepts
        ]
        return ["\n".join(lines)] if lines else []

    def adding(self, *answers: StagedAnswer) -> StagedAnswers:
        return replace(self, staged={**self.staged, **{a.request.id: a for a in answers}})

    def without(self, request_id: str, overruled_by: Sequence[Entry] = ()) -> StagedAnswers:
        staged = {key: answer for key, answer in self.staged.items() if key != request_id}
        overruled = {request_id: overruled_by} if overruled_by else {}
        return StagedAnswers(self.requests, staged, {**self.overruled, **overruled})

    def renewed(self, requests: tuple[ApprovalRequest, ...]) -> StagedAnswers:
        """A fresh start for the requests pending now, unless these are still being answered."""
        return self if requests == self.requests and self.next_request else StagedAnswers(requests)


def _quoted(summary: str) -> str:
    """The model's text as JSON, with no `@`: in a message, `@path` would attach that file."""
    start = summary if len(summary) <= QUOTED_CHARS else f"{summary[:QUOTED_CHARS]}…"
    return dump_json(start).replace("@", "\\u0040")
