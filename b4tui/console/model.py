"""Everything that an open console holds, with no screen attached."""

from __future__ import annotations

from b4tui.console.approvals.inbox import Inbox
from b4tui.console.memory.count import CandidateCount
from b4tui.console.rules.live import LiveRules
from b4tui.console.services import Services
from b4tui.console.target import Target
from b4tui.console.threads import Threads
from b4tui.core.secrets import Secrets


class ConsoleModel:
    def __init__(
        self,
        target: Target,
        secrets: Secrets,
        route: str | None = None,
        thread_id: str | None = None,
    ) -> None:
        self.services = Services(target, secrets)
        self.connection = self.services.connection
        self.threads = Threads(self.services, route)
        self.inbox = Inbox(self.services, self.threads)
        self.rules = LiveRules(self.services)
        self.candidates = CandidateCount(self.services)
        self._first_thread = thread_id

    def start(self) -> None:
        """Begin in the background. Nothing here waits."""
        for part in (self.connection, self.threads, self.inbox, self.rules, self.candidates):
            self.services.spawn(part.run())
        if self._first_thread is not None:
            self.threads.open(self._first_thread)

    async def close(self) -> None:
        self.threads.save_draft()
        await self.services.close()
