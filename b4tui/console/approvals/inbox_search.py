"""Finding the prompts that wait in any thread, whichever client parked them."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from b4tui.client.errors import RefusedError
from b4tui.console.approvals.pending import pending_prompts
from b4tui.console.session.services import Services
from b4tui.console.threads.thread_list import ThreadDirectory, ThreadEntry
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.text.json_text import JsonObject

FIRST_PAGE = 16
# A bare server cannot say which threads wait, so this many of the latest used are asked.
REMEMBERED_THREADS = 50


@dataclass(frozen=True)
class WaitingRequest:
    thread_id: str
    title: str
    route: str
    since: str
    prompt: ApprovalRequest

    def to_json(self) -> JsonObject:
        """Without the grant."""
        return {
            "interruptId": self.prompt.id,
            "threadId": self.thread_id,
            "title": self.title,
            "route": self.route,
            "since": self.since,
            "kind": self.prompt.kind,
            "detail": self.prompt.detail,
            "allowAlways": bool(self.prompt.rules),
        }


@dataclass(frozen=True)
class Parked:
    entry: ThreadEntry
    prompts: Sequence[ApprovalRequest]

    @property
    def items(self) -> list[WaitingRequest]:
        thread = self.entry.thread
        return [
            WaitingRequest(
                thread.thread_id,
                self.entry.title,
                thread.route or "",
                prompt.raised_at or thread.updated_at,
                prompt,
            )
            for prompt in self.prompts
        ]


class ParkedSearch:
    """The first round looks at every thread, and later ones at those that have changed."""

    def __init__(self, services: Services) -> None:
        self.found: dict[str, Parked] = {}
        self._services = services
        self._directory = ThreadDirectory(services.target.app, services.journal, services.stores)
        self._seen_to = ""
        self._asked: set[tuple[str, str]] = set()

    async def refresh(self, followed: Collection[str] = ()) -> None:
        """A thread that is `followed` is running under our eyes, and is left for a later round."""
        entries = await asyncio.to_thread(self._changed_threads)
        for entry in entries:
            thread = entry.thread
            if (thread.thread_id, thread.updated_at) in self._asked:
                continue
            may_wait = thread.parked or thread.status == "unknown"
            wanted = may_wait and thread.thread_id not in followed
            if wanted and (prompts := await self._ask(thread.thread_id)):
                self.found[thread.thread_id] = Parked(entry, prompts)
            else:
                self.found.pop(thread.thread_id, None)
        if entries:
            self._seen_to = entries[0].thread.updated_at
            latest = (e.thread for e in entries if e.thread.updated_at == self._seen_to)
            self._asked = {(t.thread_id, t.updated_at) for t in latest if t.status != "busy"}

    async def _ask(self, thread_id: str) -> list[ApprovalRequest] | None:
        client = await self._services.connection.client()
        try:
            return await pending_prompts(self._services, client, thread_id)
        except RefusedError:  # It was deleted, or is not ours to see.
            return None

    def _changed_threads(self) -> list[ThreadEntry]:
        if not self._seen_to:
            return self._directory.entries(None if self._services.stores else REMEMBERED_THREADS)
        limit = FIRST_PAGE
        while True:
            entries = self._directory.entries(limit)
            fresh = [entry for entry in entries if entry.thread.updated_at >= self._seen_to]
            if len(fresh) < limit:
                return fresh
            limit *= 4
