"""Finding text in a transcript, and in every thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from http import HTTPStatus
from itertools import islice

from b4tui.client.errors import RefusedError
from b4tui.console.journal.text_index import ThreadText
from b4tui.console.session.services import Services
from b4tui.console.threads.export import plain_text
from b4tui.console.threads.indexed_search import Found, Hit, IndexedSearch, hits_in
from b4tui.console.threads.run_follower import Follower
from b4tui.console.threads.thread_list import titled
from b4tui.console.transcript.blocks import Block, ToolBlock, UsageBlock
from b4tui.core.errors import StoreError
from b4tui.core.threads.ownership import MAX_ASKED_THREADS
from b4tui.core.threads.thread_store import Thread
from b4tui.protocol.events import Snapshot

THREADS_PER_WRITE = 50


def find_in(blocks: Sequence[Block], text: str) -> list[Hit]:
    """The blocks that have the text, in any letter case."""
    return hits_in(map(_words, blocks), text)


async def find_everywhere(services: Services, search: IndexedSearch) -> AsyncIterator[list[Found]]:
    """The threads that have the text, in batches: first from the index, then from the runtime."""
    batches = search.from_index()
    while (batch := await asyncio.to_thread(next, batches, None)) is not None:
        yield batch
        if search.can_ask_early and services.connection.status.phase == "ready":
            async for early in find_in_the_rest(services, search):
                yield early
    async for batch in find_in_the_rest(services, search):
        yield batch


async def find_in_the_rest(services: Services, search: IndexedSearch) -> AsyncIterator[list[Found]]:
    """Ask the runtime about each thread that the index left open, and index what it reads."""
    reader = _Reader(services, search)
    try:
        while search.unsettled:
            thread_id = search.unsettled.popleft()
            try:
                found = await reader.find(thread_id)
            except RefusedError as error:  # It was deleted, or is not ours to see.
                found = None
                if error.status == HTTPStatus.NOT_FOUND:
                    reader.note_gone([thread_id])
                await reader.skip_unreadable()
            yield [found] if found else []
    finally:
        reader.write()


class _Reader:
    """Reads histories for one search, and gathers its changes to the index."""

    def __init__(self, services: Services, search: IndexedSearch) -> None:
        self._services = services
        self._search = search
        self._read: list[ThreadText] = []
        self._gone: list[str] = []
        self._readable: set[str] = set()
        self._can_ask_for_many = True

    async def find(self, thread_id: str) -> Found | None:
        services, search = self._services, self._search
        client = await services.connection.client()
        anonymous = not services.connection.sent_headers
        # The version comes first, so that a change after it makes the index's copy outdated.
        thread = await client.get_thread(thread_id)
        if search.is_known_to_lack_text(thread):
            return None
        state = await client.state(thread_id)
        transcript = await Follower(services).rebuild(client, thread_id, state or Snapshot(()))
        texts = await asyncio.to_thread(self._masked, transcript.blocks)
        # A policy may hide a history by saying that there is none.
        if state or (anonymous and search.is_open_to_all):
            self._keep(thread, texts, anonymous)
        if not (hits := await asyncio.to_thread(hits_in, texts, search.text)):
            return None
        [entry] = await asyncio.to_thread(titled, [thread], services.journal)
        return Found(entry, hits)

    async def skip_unreadable(self) -> None:
        """Drop those of the next threads that would be refused too, in one request."""
        unsettled = self._search.unsettled
        if not (unsettled and self._can_ask_for_many) or unsettled[0] in self._readable:
            return
        client = await self._services.connection.client()
        asked = [*islice(unsettled, MAX_ASKED_THREADS)]
        try:
            readable = await client.readable_threads(asked)
        except RefusedError:  # B4 and a deployed app answer for one thread at a time.
            self._can_ask_for_many = False
            return
        for _ in asked:
            unsettled.popleft()
        unsettled.extendleft(id for id in reversed(asked) if id in readable)
        self._readable |= readable
        self.note_gone(id for id in asked if id not in readable)

    def note_gone(self, thread_ids: Iterable[str]) -> None:
        """Have the index forget an attached server's threads, which no listing can show gone."""
        if self._services.target.address:
            self._gone += thread_ids

    def write(self) -> None:
        if self._read or self._gone:
            self._services.record(self._update_index, self._read, self._gone)
            self._read, self._gone = [], []

    def _masked(self, blocks: Sequence[Block]) -> list[str]:
        return [self._services.journal.file.storable(_words(block)) for block in blocks]

    def _keep(self, thread: Thread, texts: list[str], anonymous: bool) -> None:
        if version := self._search.version_of(thread):
            self._read.append(ThreadText(thread.thread_id, version, anonymous, texts))
        if len(self._read) >= THREADS_PER_WRITE:
            self.write()

    def _update_index(self, read: list[ThreadText], gone: list[str]) -> None:
        index = self._services.journal.text_index
        with suppress(StoreError):  # In a read-only app, each search reads the histories anew.
            index.store(read)
            index.forget(gone)


def _words(block: Block) -> str:
    if isinstance(block, ToolBlock):
        result = block.offload.preview if block.offload else block.result or ""
        return "\n".join([block.name, block.arguments, *map(_words, block.children), result])
    return "" if isinstance(block, UsageBlock) else plain_text(block)
