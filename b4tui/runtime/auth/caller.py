"""The caller of the current request. A run inherits the caller of the request that started it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from b4tui.core.approvals.answers import FullAnswer
from b4tui.sdk.auth import Principal


@dataclass
class Caller:
    principal: Principal | None = None
    middleware: Mapping[str, Any] = field(default_factory=dict)
    """The context that the middleware allowed the request with."""
    may_save_rules: bool = True
    """If not, no prompt offers "always", and that answer counts as "once"."""
    rechecks: dict[str, Callable[[], Awaitable[None]]] = field(default_factory=dict)

    def limit(self, answers: dict[str, FullAnswer]) -> dict[str, FullAnswer]:
        """The answers as they count for this caller."""
        return answers if self.may_save_rules else without_always(answers)

    async def confirm(self, thread_id: str) -> None:
        """Raise unless the thread is still the one that the policy judged.

        Clients choose ids, so a thread can be deleted and made again by someone else while a
        request waits. Call this once the thread is locked.
        """
        if recheck := self.rechecks.get(thread_id):
            await recheck()


def without_always(answers: dict[str, FullAnswer]) -> dict[str, FullAnswer]:
    return {
        id: replace(answer, choice="once") if answer.choice == "always" else answer
        for id, answer in answers.items()
    }


_caller: ContextVar[Caller] = ContextVar("caller")


def current_caller() -> Caller:
    return _caller.get(None) or Caller()


@contextmanager
def calling_as(caller: Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)
