"""Finding text in a transcript, and in every thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from http import HTTPStatus

from b4tui.client.errors import RefusedError
from b4tui.console.journal.text_index import ThreadText
from b4tui.console.session.services import Services
from b4tui.console.threads.export import plain_text
from b4tui.console.threads.indexed_search import Found, Hit, IndexedSearch, hits_in
from b4tui.console.threads.run_follower import Follower
from b4tui.console.transcript.blocks import Block, ToolBlock, UsageBlock
from b4tui.core.errors import StoreError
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
                if error.status == HTTPStatus.NOT_FOUND and services.target.address:
                    reader.gone.append(thread_id)
            yield [found] if found else []
    finally:
        reader.write()


class _Reader:
    """Reads histories for one search, and gathers its changes to the index."""

    def __init__(self, services: Services, search: IndexedSearch) -> None:
        self.gone: list[str] = []
        self._services = services
        self._search = search
        self._read: list[ThreadText] = []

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
        [entry] = await asyncio.to_thread(search.titled, [thread])
        return Found(entry, hits)

    def write(self) -> None:
        if self._read or self.gone:
            self._services.record(self._update_index, self._read, self.gone)
            self._read, self.gone = [], []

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
