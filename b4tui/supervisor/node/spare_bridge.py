"""A Node bridge that has imported tsx and B4's core, and none of the app, ahead of a reload."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from b4tui.supervisor.process.child import Child, ChildCommand, ExitedError

# A spare that has not imported the libraries by then is given up.
_ANSWER_S = 10.0


class SpareBridge:
    """At most one waiting process. Each describes the app once, so no module of it is reused."""

    def __init__(self) -> None:
        self._command: ChildCommand | None = None
        self._child: Child | None = None

    def start(self) -> None:
        """Start a spare like the bridge that was last asked for, unless there is one."""
        if self._command and not self._child:
            spare = self._command.with_arguments("--spare")
            self._child = Child(spare)

    async def take(self, command: ChildCommand) -> Child | None:
        """The spare, if it has this command's environment and its libraries are unchanged."""
        same, self._command = command == self._command, command
        try:
            if same and self._child and await _is_current(self._child):
                child, self._child = self._child, None
                return child
            return None
        finally:
            await self.stop()

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.stop()


async def _is_current(spare: Child) -> bool:
    with suppress(ExitedError, TimeoutError):
        async with asyncio.timeout(_ANSWER_S):
            await spare.send({})
            return bool((await spare.receive())["event"] == "current")
    return False
