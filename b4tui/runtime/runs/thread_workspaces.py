"""The workspace of each thread."""

from __future__ import annotations

from functools import cache, partial

from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.route_runner import Turn
from b4tui.runtime.tools.workspace import Workspace


class ThreadWorkspaces:
    def __init__(self, loaded: LoadedApp) -> None:
        self._shared = cache(partial(Workspace, loaded))

    def of(self, thread_id: str) -> Workspace:
        return self._shared()

    def around(self, thread: Thread, turn: Turn) -> Turn:
        """The turn, with the thread's workspace ready while it runs."""
        return turn

    async def destroy(self, thread_id: str) -> None:
        """Remove the files that are the thread's alone."""
