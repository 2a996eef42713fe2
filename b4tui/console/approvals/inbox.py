"""Every prompt that waits, in one list."""

from __future__ import annotations

import asyncio

from b4tui.console.approvals.inbox_search import ParkedSearch, WaitingRequest
from b4tui.console.background.pause import pause
from b4tui.console.background.signals import Signal
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.open_threads import Threads
from b4tui.core.errors import B4Error


class Inbox:
    def __init__(self, services: Services, threads: Threads) -> None:
        self.items: list[WaitingRequest] = []
        """Oldest first."""
        self.problem = ""
        self.arrived: Signal[[WaitingRequest]] = Signal()
        """A prompt has come since the console opened."""
        self._services = services
        self._threads = threads
        self._search = ParkedSearch(services)
        self._stale = asyncio.Event()
        self._searched = False
        self._announced: set[tuple[str, str]] = set()
        threads.moved.connect(self._on_move)
        threads.deleted.connect(self._forget)

    async def run(self) -> None:
        """Keep the list current, until cancelled."""
        self._services.watch_threads(self._stale)
        while True:
            self._stale.clear()
            await self._services.connection.client(patient=True)
            problem = ""
            try:
                await self._search.refresh(self._threads.running)
            except B4Error as error:
                problem = self._services.describe(error)
            if problem != self.problem:
                self.problem = problem
                self._services.changed.emit()
            self._collect()
            self._searched = True
            await pause(self._services.rest_s("threads"), unless=self._stale)

    def _on_move(self) -> None:
        self._collect()
        self._stale.set()

    def _forget(self, thread_id: str) -> None:
        self._search.found.pop(thread_id, None)
        self._collect()

    def _collect(self) -> None:
        found = self._search.found
        by_thread = {thread_id: parked.items for thread_id, parked in found.items()}
        for conversation in self._threads.opened:
            if (thread_id := conversation.thread_id) is None or conversation.activity == "loading":
                continue
            stored = found.get(thread_id)
            seen = conversation.follower.seen_update
            if conversation.busy or not stored or seen >= stored.entry.thread.updated_at:
                by_thread[thread_id] = _waiting_in(conversation)
        items = sorted(
            (item for items in by_thread.values() for item in items), key=lambda item: item.since
        )
        for item in items:
            if (name := (item.thread_id, item.prompt.id)) not in self._announced:
                self._announced.add(name)
                if self._searched:
                    self.arrived.emit(item)
        if items != self.items:
            self.items = items
            self._services.changed.emit()


def _waiting_in(conversation: Conversation) -> list[WaitingRequest]:
    return [
        WaitingRequest(
            conversation.thread_id or "",
            conversation.title,
            conversation.route.key if conversation.route else "",
            prompt.raised_at or conversation.follower.seen_update,
            prompt,
        )
        for prompt in (() if conversation.busy else conversation.staged_answers.prompts)
    ]
