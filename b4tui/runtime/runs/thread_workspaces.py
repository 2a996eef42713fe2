"""The workspace of each thread: the app's one folder, or a sandbox of the thread's own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakValueDictionary

from b4tui.core.threads.thread_store import Thread
from b4tui.protocol.events import Emit
from b4tui.protocol.sandboxes import TOKEN_KEY
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.route_runner import Turn
from b4tui.runtime.tools.workspace import Workspace

if TYPE_CHECKING:
    from b4tui.runtime.sandboxes.lifecycle import Sandboxes


class ThreadWorkspaces:
    def __init__(self, loaded: LoadedApp) -> None:
        self._loaded = loaded
        self._shared = cache(partial(Workspace, loaded))
        self._own: WeakValueDictionary[str, Workspace] = WeakValueDictionary()
        self.sandboxes: Sandboxes | None = None
        if loaded.config.sandbox is not None:
            from b4tui.runtime.sandboxes import lifecycle

            self.sandboxes = lifecycle.Sandboxes(loaded, loaded.config.sandbox)

    def of(self, thread_id: str) -> Workspace:
        if self.sandboxes is None:
            return self._shared()
        if (workspace := self._own.get(thread_id)) is None:
            workspace = self._own[thread_id] = Workspace(self._loaded, self.sandboxes.of(thread_id))
        return workspace

    def running(self) -> AbstractAsyncContextManager[None]:
        """The block in which the runtime serves. At its end, every sandbox is released."""
        return self.sandboxes.running() if self.sandboxes else nullcontext()

    def around(self, thread: Thread, turn: Turn) -> Turn:
        """The turn, with the thread's workspace ready while it runs."""
        if self.sandboxes:
            return _SandboxedTurn(turn, partial(self.sandboxes.in_use, thread))
        return _SandboxedTurn(turn, _no_sandbox) if TOKEN_KEY in thread.metadata else turn

    async def destroy(self, thread_id: str) -> None:
        """Remove the files that are the thread's alone."""
        if self.sandboxes:
            await self.sandboxes.destroy(thread_id)
            self._own.pop(thread_id, None)


def _no_sandbox() -> NoReturn:
    from b4tui.sdk.sandbox import SandboxUnavailableError

    raise SandboxUnavailableError(
        "this thread has its files in a sandbox, and the app no longer has one. Put the sandbox "
        "key back, or start a new thread."
    )


@dataclass
class _SandboxedTurn:
    """A turn that starts only once its sandbox has, and fails if that cannot."""

    turn: Turn
    sandbox: Callable[[], AbstractAsyncContextManager[object]]

    async def run(self, emit: Emit) -> None:
        async with self.sandbox():
            await self.turn.run(emit)

    async def abandon(self, emit: Emit, error: str | None) -> None:
        await self.turn.abandon(emit, error)

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        return await self.turn.conclude(emit)
