"""The two ways to review: through the app's store, or through a server's three endpoints."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol

from b4tui.client.errors import ProtocolError
from b4tui.console.memory import change_wording
from b4tui.console.memory.catalog import Catalog
from b4tui.console.memory.memory_service import MemoryService, OutdatedError, Shown
from b4tui.console.memory.query import Query, Term
from b4tui.console.memory.views.queue import QueuedCandidate, in_review_order, oldest_first
from b4tui.console.session.connection import Connection
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.records import Record
from b4tui.core.memory.review import Approval, Effect
from b4tui.core.memory.sqlite.tables import scratch_database
from b4tui.core.text.json_text import JsonObject

NEEDS_APP = "A server shows only its candidates. For the rest, name the app's folder with --cwd."


class Reviewer(Protocol):
    async def queue(self, query: Query) -> list[QueuedCandidate]: ...

    async def effects(self, candidates: Sequence[Record]) -> dict[str, Effect]: ...

    async def approve(self, shown: Shown) -> list[Approval]: ...

    async def reject(self, shown: Shown) -> list[Record]: ...


class StoreReviewer:
    def __init__(self, memory_service: Callable[[], MemoryService]) -> None:
        self._library = memory_service

    async def queue(self, query: Query) -> list[QueuedCandidate]:
        def read() -> list[QueuedCandidate]:
            memory_service = self._library()
            queue = in_review_order(memory_service.candidates(), memory_service.definitions.keys)
            return memory_service.read(lambda catalog: _matching(queue, catalog, query))

        return await asyncio.to_thread(read)

    async def effects(self, candidates: Sequence[Record]) -> dict[str, Effect]:
        return await asyncio.to_thread(lambda: self._library().effects(candidates))

    async def approve(self, shown: Shown) -> list[Approval]:
        return await asyncio.to_thread(lambda: self._library().approve([*shown], shown))

    async def reject(self, shown: Shown) -> list[Record]:
        return await asyncio.to_thread(lambda: self._library().reject([*shown], shown))


class ServerReviewer:
    """A server shows no active fact, so it cannot be known beforehand what an approval will do."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def candidates(self) -> list[Record]:
        client = await self._connection.client()
        return [_record(fields) for fields in await client.memory_candidates()]

    async def queue(self, query: Query) -> list[QueuedCandidate]:
        def arrange(candidates: list[Record]) -> list[QueuedCandidate]:
            queue = in_review_order(candidates, Definitions().keys)
            return _matching(queue, Catalog(scratch_database(candidates), now_iso()), query)

        return await asyncio.to_thread(arrange, await self.candidates())

    async def effects(self, candidates: Sequence[Record]) -> dict[str, Effect]:
        return {}

    async def approve(self, shown: Shown) -> list[Approval]:
        client = await self._connection.client()
        approvals: list[Approval] = []
        for candidate in await self._still_waiting(shown):
            try:
                approvals.append(_approval(candidate, await client.approve_memory(candidate.id)))
            except B4Error as error:
                done = f" Before that: {change_wording.approved(approvals)}." if approvals else ""
                raise B4Error(f"{error}{done}") from error
        return approvals

    async def reject(self, shown: Shown) -> list[Record]:
        client = await self._connection.client()
        candidates = await self._still_waiting(shown)
        for candidate in candidates:
            await client.reject_memory(candidate.id)
        return candidates

    async def _still_waiting(self, shown: Shown) -> list[Record]:
        """B4's reject deletes a record of any status, even one approved a moment ago."""
        waiting = {record.id: record for record in await self.candidates()}
        if any(waiting.get(id) != record for id, (record, _) in shown.items()):
            raise OutdatedError
        return oldest_first(waiting[id] for id in shown)


def _matching(
    queue: list[QueuedCandidate], catalog: Catalog, query: Query
) -> list[QueuedCandidate]:
    if not query.terms:
        return queue
    candidates = query.without("status") + [Term("status", "candidate")]  # noqa: RUF005
    ids = {record.id for record in catalog.records(candidates)}
    return [waiting for waiting in queue if waiting.record.id in ids]


def _record(fields: JsonObject) -> Record:
    try:
        return Record.from_json(fields)
    except (KeyError, TypeError) as error:
        raise ProtocolError(f"The server sent a memory that is not one: {error!r}.") from None


def _approval(candidate: Record, answer: JsonObject) -> Approval:
    record = _record(answer.get("record") or {})
    if answer.get("action") == "deduped":
        return Approval(candidate, Effect("deduped", record), record)
    if replaced := answer.get("superseded"):
        return Approval(candidate, Effect("superseded", _record(replaced[0])), record)
    return Approval(candidate, Effect("activated"), record)
