"""One run of a `graph` or `workflow` route: input in, output out, and no checkpoint."""

from __future__ import annotations

from functools import partial
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.runtime.json_values import whole_result
from b4tui.runtime.loading.loaded_route import LoadedRoute
from b4tui.runtime.runners.agent.results import Emit
from b4tui.runtime.runners.agent.turn import thread_config
from b4tui.runtime.tools.tool import call_app


class PlainTurn:
    def __init__(self, route: LoadedRoute, thread_id: str, given: Any) -> None:
        self._route = route
        self._thread_id = thread_id
        self._given = given
        self._output: Any = None

    async def run(self, emit: Emit) -> None:
        target = self._route.target
        if self._route.route.kind == "graph":
            call = partial(target.ainvoke, self._given, thread_config(self._thread_id))
        else:
            call = partial(target, self._given)
        try:
            self._output = whole_result(await call_app(call))
        except SystemExit as error:
            raise B4Error(f"The route called exit({error.code!r}).") from error

    async def abandon(self, emit: Emit, error: str | None) -> None:
        """Nothing is stored, so nothing needs closing."""

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        return self._output, False
