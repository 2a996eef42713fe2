"""The answers to a thread's prompts, staged until each has one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.permissions.rules import Entry, Rule


@dataclass(frozen=True)
class StagedAnswer:
    prompt: ApprovalRequest
    answer: Answer
    rules: Sequence[Rule] = ()
    """What "always" saves."""
    revoke: Sequence[Entry] = ()
    """The rules that the user agreed to remove, since they would overrule this denial."""


class StagedAnswers:
    def __init__(self, prompts: Sequence[ApprovalRequest] = ()) -> None:
        self.prompts = tuple(prompts)
        self.staged: dict[str, StagedAnswer] = {}
        self.overruled: dict[str, Sequence[Entry]] = {}
        """By prompt: the saved rules under which B4 would run the call despite a denial."""

    @property
    def next_prompt(self) -> ApprovalRequest | None:
        return next((prompt for prompt in self.prompts if prompt.id not in self.staged), None)

    @property
    def choices(self) -> list[StagedAnswer]:
        return [self.staged[prompt.id] for prompt in self.prompts]

    def stage(self, choice: StagedAnswer) -> bool:
        """Returns whether that completed the ballot. A prompt that has gone takes no answer."""
        if choice.prompt not in self.prompts:
            return False
        self.staged[choice.prompt.id] = choice
        return self.next_prompt is None

    def take_back(self) -> None:
        """Drop the latest staged answer."""
        if self.staged:
            self.staged.popitem()

    def renewed(self, prompts: Sequence[ApprovalRequest]) -> StagedAnswers:
        """The ballot for what is pending now. Staged answers last while that stays the same."""
        return (
            self if tuple(prompts) == self.prompts and self.next_prompt else StagedAnswers(prompts)
        )
