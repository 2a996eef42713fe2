"""Running a `graph` or `workflow` route: input in, output out, and no checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.protocol.events import Emit
from b4tui.runtime.errors import RequestError
from b4tui.runtime.json_values import whole_result
from b4tui.runtime.runners.agent.state import StoredThread
from b4tui.runtime.runners.agent.turn import thread_config
from b4tui.runtime.runners.route_runner import Resumption, RunScope, Turn
from b4tui.runtime.tools.tool import call_app


@dataclass
class WorkflowRunner:
    target: Any
    closes_requests = False

    def start(self, scope: RunScope, before: StoredThread, given: Any) -> Turn:
        return _PlainTurn(partial(self.target, given))

    def resume(self, scope: RunScope, before: StoredThread) -> Resumption:
        raise RequestError(409, "The prompts are out of date", "stale_interrupt")


class GraphRunner(WorkflowRunner):
    def start(self, scope: RunScope, before: StoredThread, given: Any) -> Turn:
        return _PlainTurn(partial(self.target.ainvoke, given, thread_config(scope.thread_id)))


@dataclass
class _PlainTurn:
    call: Callable[[], Any]
    output: Any = None

    async def run(self, emit: Emit) -> None:
        try:
            self.output = whole_result(await call_app(self.call))
        except SystemExit as error:
            raise B4Error(f"The route called exit({error.code!r}).") from error

    async def abandon(self, emit: Emit, error: str | None) -> None:
        """Nothing is stored, so nothing needs closing."""

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        return self.output, False
