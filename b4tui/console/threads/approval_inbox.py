"""The approval requests that wait in any thread, whichever client parked them."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from b4tui.client.errors import RefusedError
from b4tui.console.background.pause import pause
from b4tui.console.background.signals import Signal
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.open_threads import Threads
from b4tui.console.threads.thread_list import ThreadDirectory, ThreadEntry
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import B4Error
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
    request: ApprovalRequest

    def to_json(self) -> JsonObject:
        """The request for `--json`. It leaves out the grant, which would let a reader answer."""
        request = self.request
        extras = {
            "args": request.args,
            "argsSchema": request.args_schema,
            "valueSchema": request.value_schema,
        }
        return {
            "interruptId": self.request.id,
            "threadId": self.thread_id,
            "title": self.title,
            "route": self.route,
            "since": self.since,
            "kind": self.request.kind,
            "detail": self.request.detail,
            "allowAlways": bool(self.request.rules),
            "accepts": list(request.accepts),
        } | {name: extra for name, extra in extras.items() if extra is not None}


@dataclass(frozen=True)
class ParkedThread:
    updated_at: str
    items: list[WaitingRequest]


class ParkedSearch:
    """A search for threads that wait. After its first round, it asks only those that changed."""

    def __init__(self, services: Services) -> None:
        self.found: dict[str, ParkedThread] = {}
        self._services = services
        self._directory = ThreadDirectory(services.target.app, services.journal, services.stores)
        self._seen_to = ""
        self._asked: set[tuple[str, str]] = set()

    async def refresh(self, followed: Collection[str] = ()) -> None:
        """Update `found`. The `followed` threads are still running, so a later round asks them."""
        entries = await asyncio.to_thread(self._changed_threads)
        for entry in entries:
            thread = entry.thread
            if (thread.thread_id, thread.updated_at) in self._asked:
                continue
            may_wait = thread.parked or thread.status == "unknown"
            wanted = may_wait and thread.thread_id not in followed
            if wanted and (requests := await self._ask(thread.thread_id)):
                origin = thread.thread_id, entry.title, thread.route or ""
                items = _waiting(*origin, thread.updated_at, requests)
                self.found[thread.thread_id] = ParkedThread(thread.updated_at, items)
            else:
                self.found.pop(thread.thread_id, None)
        if entries:
            self._seen_to = entries[0].thread.updated_at
            latest = (e.thread for e in entries if e.thread.updated_at == self._seen_to)
            self._asked = {(t.thread_id, t.updated_at) for t in latest if t.status != "busy"}

    async def _ask(self, thread_id: str) -> list[ApprovalRequest] | None:
        client = await self._services.connection.client()
        try:
            return await client.pending_prompts(thread_id)
        except RefusedError:  # It was deleted or is not ours to see, or the runtime cannot say.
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


class Inbox:
    """The live list of waiting requests. An open thread is often fresher than its store."""

    def __init__(self, services: Services, threads: Threads) -> None:
        self.items: list[WaitingRequest] = []
        """The waiting requests, oldest first."""
        self.problem = ""
        self.arrived: Signal[[WaitingRequest]] = Signal()
        """A request has come since the console opened."""
        self._services = services
        self._threads = threads
        self._search = ParkedSearch(services)
        self._stale = asyncio.Event()
        self._searched = False
        self._announced: set[tuple[str, str]] = set()
        threads.moved.connect(self._collect)
        threads.written.connect(self._stale.set)
        threads.deleted.connect(self._forget)
        threads.forked.connect(self._take_as_announced)
        threads.switched.connect(self._start_over)

    async def run(self) -> None:
        """Keep the list current, until cancelled."""
        self._services.watch_threads(self._stale)
        while True:
            self._stale.clear()
            problem, search = "", self._search
            try:
                await self._services.connection.client(patient=True)
                await search.refresh(self._threads.running)
            except B4Error as error:
                problem = self._services.describe(error)
            if problem != self.problem:
                self.problem = problem
                self._services.changed.emit()
            self._collect()
            self._searched = search is self._search
            await pause(self._services.rest_s("threads"), unless=self._stale)

    def _start_over(self) -> None:
        self._search, self._searched = ParkedSearch(self._services), False
        self._collect()
        self._stale.set()

    def _take_as_announced(self, fork: Conversation) -> None:
        self._announced.update((fork.thread_id or "", r.id) for r in fork.staged_answers.requests)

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
            if conversation.busy or not stored or seen >= stored.updated_at:
                route = conversation.route.key if conversation.route else ""
                requests = () if conversation.busy else conversation.staged_answers.requests
                by_thread[thread_id] = _waiting(
                    thread_id, conversation.title, route, seen, requests
                )
        items = sorted(
            (item for items in by_thread.values() for item in items), key=lambda item: item.since
        )
        # The store may have a fork before its id is known here, so all news waits for that.
        for item in () if self._threads.is_forking else items:
            if (name := (item.thread_id, item.request.id)) not in self._announced:
                self._announced.add(name)
                if self._searched:
                    self.arrived.emit(item)
        if items != self.items:
            self.items = items
            self._services.changed.emit()


def _waiting(
    thread_id: str, title: str, route: str, updated_at: str, requests: Sequence[ApprovalRequest]
) -> list[WaitingRequest]:
    return [WaitingRequest(thread_id, title, route, r.raised_at or updated_at, r) for r in requests]
