"""Everything that an open console holds, with no screen attached."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from b4tui.console.background.signals import Signal
from b4tui.console.context.files_model import PromptFiles
from b4tui.console.evals.evals_model import LiveEvals
from b4tui.console.memory.candidate_count import CandidateCount
from b4tui.console.rules.rules_model import LiveRules
from b4tui.console.session.preferences import Preferences
from b4tui.console.session.services import Services
from b4tui.console.session.target import Target
from b4tui.console.threads.approval_inbox import Inbox
from b4tui.console.threads.open_threads import Threads
from b4tui.core.env.env_file import DEFAULT_ENV_FILE, env_path, secrets_in
from b4tui.core.errors import B4Error
from b4tui.core.text.safe import SECRETS

QUIT_CHECK_S = 1.0
# A thread is updated as its run starts, so those that run are among the newest.
QUIT_THREADS = 500


class ConsoleModel:
    def __init__(
        self,
        target: Target,
        route: str | None = None,
        thread_id: str | None = None,
    ) -> None:
        self.services = Services(target)
        self.connection = self.services.connection
        self.preferences = Preferences(self.services)
        self._route_key = f"route of {target.app.root if target.app else target.address}"
        usual_route = self.preferences.get(self._route_key, "")
        # A bare server lists no routes, so the usual one cannot be looked for among them.
        self.threads = Threads(
            self.services, route or (None if target.app else usual_route), usual_route
        )
        self.inbox = Inbox(self.services, self.threads)
        self.rules = LiveRules(self.services)
        self.candidates = CandidateCount(self.services)
        self.prompt_files = PromptFiles(self.services, self.threads)
        self.evals = LiveEvals(self.services)
        self.broken: Signal[[Exception]] = Signal()
        """A part that the console cannot do without has raised."""
        self._first_thread = thread_id
        self.threads.moved.connect(lambda: self.connection.set_in_use(bool(self._own_runs)))

    def start(self) -> None:
        """Begin in the background. Nothing here waits."""
        self.services.record(self._learn_secrets)
        parts = (
            self.connection,
            self.threads,
            self.inbox,
            self.rules,
            self.candidates,
            self.prompt_files,
        )
        for part in parts:
            self.services.spawn(self._keep(part.run))
        if self._first_thread is not None:
            self.threads.open(self._first_thread)

    async def runs_ended_by_quitting(self) -> int:
        """How many runs a quit ends, of any client. A silent store must not hold up a quit."""
        stores, threads = self.services.stores, [entry.thread for entry in self.threads.entries]
        ours = self.threads.running
        with suppress(B4Error, TimeoutError):
            if stores is not None and self.services.target.address is None:
                async with asyncio.timeout(QUIT_CHECK_S):
                    threads = await asyncio.to_thread(lambda: stores.threads().newest(QUIT_THREADS))
        others = {t.thread_id for t in threads if t.status == "busy"} - ours
        return self.connection.runs_ended_by_leaving(self._own_runs, len(others))

    @property
    def _own_runs(self) -> int:
        return sum(c.running for c in self.threads.opened)

    async def close(self) -> None:
        self.threads.close()
        if route := self.threads.current.route:
            self.preferences.change(self._route_key, route.key)
        await self.services.close()

    def _learn_secrets(self) -> None:
        """Read the env file's secrets before the journal is written: the runtime is slower."""
        target = self.services.target
        if target.app is not None:
            file = env_path(target.app, target.env_file or DEFAULT_ENV_FILE)
            SECRETS.add(secrets_in(target.app, file))

    async def _keep(self, run: Callable[[], Awaitable[None]]) -> None:
        try:
            await run()
        except B4Error:
            raise
        except Exception as error:
            self.broken.emit(error)
