"""What the thread service asks of a route, whatever its kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.events import Emit
from b4tui.runtime.auth.caller import current_caller
from b4tui.runtime.runners.agent.state import StoredThread
from b4tui.runtime.tools.workspace import Workspace
from b4tui.sdk.auth import Principal
from b4tui.sdk.params import CurrentRun


@dataclass(frozen=True)
class RunScope:
    """What one run acts on. Its subagents share it."""

    thread_id: str
    params: dict[str, Any]
    """The values of the route's dynamic segments."""
    workspace: Workspace
    settings: JsonObject = field(default_factory=dict)
    """The `context` and `configurable` that the request gave, for a graph or a chain.

    For an agent, `call` is a `HandCall` that takes the place of the model's reply.
    """
    principal: Principal | None = field(default_factory=lambda: current_caller().principal)
    middleware: Mapping[str, Any] = field(default_factory=lambda: current_caller().middleware)

    def as_current_run(self, read_state: Callable[[], JsonObject] = dict) -> CurrentRun:
        return CurrentRun(
            self.thread_id,
            dict(self.params),
            self.workspace,
            read_state,
            self.principal,
            self.middleware,
        )


class Turn(Protocol):
    """The work of one run. Making it changes nothing."""

    async def run(self, emit: Emit) -> None:
        """Do the work. This is the only part that a cancel interrupts."""

    async def abandon(self, emit: Emit, error: str | None) -> None:
        """Tidy up after a failure, or after a cancel if there is no error."""

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        """The output, and whether the turn left approval requests waiting."""


Resumption = Callable[[Mapping[str, FullAnswer]], Turn]

Before_contra = TypeVar("Before_contra", bound=StoredThread, contravariant=True)


class RouteRunner(Protocol[Before_contra]):
    closes_requests: bool
    """Whether a run settles the approval requests that were waiting, or leaves them be."""

    def start(self, scope: RunScope, before: Before_contra, given: Any) -> Turn: ...

    def resume(self, scope: RunScope, before: Before_contra) -> Resumption:
        """What makes the turn from its answers. A refusal is raised here, before any is spent."""
