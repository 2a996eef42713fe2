"""The answers to a thread's prompts, staged until each has one."""

from __future__ import annotations

from collections.abc import Sequence

from b4tui.core.permissions.rules import Rule
from b4tui.core.prompts import Answer, Prompt


class Ballot:
    def __init__(self, prompts: Sequence[Prompt] = ()) -> None:
        self.prompts = tuple(prompts)
        self._staged: dict[str, Answer] = {}

    @property
    def next_prompt(self) -> Prompt | None:
        return next((prompt for prompt in self.prompts if prompt.id not in self._staged), None)

    @property
    def staged(self) -> list[Answer]:
        return list(self._staged.values())

    @property
    def has_denial(self) -> bool:
        return "deny" in self._staged.values()

    @property
    def rules(self) -> list[Rule]:
        """What the "always" answers save."""
        chosen = (prompt for prompt in self.prompts if self._staged.get(prompt.id) == "always")
        return [rule for prompt in chosen for rule in prompt.rules]

    def stage(self, prompt: Prompt, answer: Answer) -> bool:
        """Returns whether that completed the ballot. A prompt that has gone takes no answer."""
        if prompt not in self.prompts:
            return False
        self._staged[prompt.id] = answer
        return self.next_prompt is None

    def take_back(self) -> None:
        """Drop the latest staged answer."""
        if self._staged:
            self._staged.popitem()

    def renewed(self, prompts: Sequence[Prompt]) -> Ballot:
        """The ballot for what is pending now. Staged answers last while that stays the same."""
        return self if tuple(prompts) == self.prompts and self.next_prompt else Ballot(prompts)

    def answers(self, *, always_as_once: bool) -> list[tuple[Prompt, Answer]]:
        staged = ((prompt, self._staged[prompt.id]) for prompt in self.prompts)
        return [
            (prompt, "once" if always_as_once and answer == "always" else answer)
            for prompt, answer in staged
        ]
