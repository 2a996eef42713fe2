"""What the thread service asks of a route, whatever its kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from b4tui.core.approvals.requests import Answer
from b4tui.protocol.events import Emit
from b4tui.runtime.runners.agent.state import StoredThread
from b4tui.runtime.tools.workspace import Workspace


@dataclass(frozen=True)
class RunScope:
    """What one run acts on. Its subagents share it."""

    thread_id: str
    params: dict[str, Any]
    """The values of the route's dynamic segments."""
    workspace: Workspace


class Turn(Protocol):
    """The work of one run. Making it changes nothing."""

    async def run(self, emit: Emit) -> None:
        """Do the work. This is the only part that a cancel interrupts."""

    async def abandon(self, emit: Emit, error: str | None) -> None:
        """Tidy up after a failure, or after a cancel if there is no error."""

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        """The output, and whether the turn left approval requests waiting."""


Resumption = Callable[[Mapping[str, Answer]], Turn]


class RouteRunner(Protocol):
    closes_requests: bool
    """Whether a run settles the approval requests that were waiting, or leaves them be."""

    def start(self, scope: RunScope, before: StoredThread, given: Any) -> Turn: ...

    def resume(self, scope: RunScope, before: StoredThread) -> Resumption:
        """What makes the turn from its answers. A refusal is raised here, before any is spent."""
