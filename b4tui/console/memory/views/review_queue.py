"""The review queue, read from the app's store or through a server's three endpoints."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from b4tui.client.errors import ProtocolError
from b4tui.console.memory import change_wording
from b4tui.console.memory.catalog import Catalog
from b4tui.console.memory.memory_service import MemoryService, OutdatedError, Shown
from b4tui.console.memory.query import Query, Term
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.console.session.connection import Connection
from b4tui.console.session.services import Services
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.identity import KeysOf, identity_of
from b4tui.core.memory.records import Record, oldest_first
from b4tui.core.memory.review import Approval, Effect
from b4tui.core.memory.sqlite.tables import scratch_database
from b4tui.core.text.json_text import JsonObject

NEEDS_APP = "A server shows only its candidates. For the rest, name the app's folder with --cwd."


class QueuedCandidate(NamedTuple):
    record: Record
    group: tuple[Record, ...]
    """The record and its rivals: all the candidates about the same thing."""

    @property
    def rivals(self) -> list[Record]:
        return [other for other in self.group if other is not self.record]


def in_review_order(candidates: Iterable[Record], keys_of: KeysOf) -> list[QueuedCandidate]:
    """The queue: oldest first, with rivals side by side."""
    groups: dict[object, list[Record]] = {}
    for record in oldest_first(candidates):
        is_fact = record.kind == "semantic"
        key = identity_of(record, keys_of(record.namespace)) if is_fact else record.id
        groups.setdefault(key, []).append(record)
    return [
        QueuedCandidate(record, group) for group in map(tuple, groups.values()) for record in group
    ]


class ReviewQueue(MemoryView):
    """The candidates with their effects, from `server` if there is one, else from the service."""

    def __init__(
        self,
        services: Services,
        open_service: Callable[[], MemoryService],
        server: ServerReviewer | None,
    ) -> None:
        super().__init__(services)
        self._open_service = open_service
        self._server = server
        self.queue: list[QueuedCandidate] = []
        self.effects: dict[str, Effect] = {}
        self._places: dict[str, tuple[str, str]] = {}

    def __len__(self) -> int:
        return len(self.queue)

    def record_at(self, index: int) -> Record:
        return self.queue[index].record

    def skip(self) -> None:
        self.move_to((self.cursor + 1) % max(len(self), 1))

    def tick_all(self) -> None:
        everything = {waiting.record.id: waiting.record for waiting in self.queue}
        self.ticked = {} if len(self.ticked) == len(everything) else everything
        self._services.changed.emit()

    def drop(self, ids: Collection[str]) -> None:
        """Take decided candidates off the queue, without waiting for the store."""
        for decided in (waiting for waiting in self.queue if waiting.record.id in ids):
            for rival in decided.group:
                self.effects.pop(rival.id, None)
        self._show([waiting for waiting in self.queue if waiting.record.id not in ids])

    async def load(self) -> None:
        query, server = Query.parse(self.text), self._server
        queue = await (server.queue(query) if server else asyncio.to_thread(self._read, query))
        # A group keeps its place when its oldest member goes, so that a review runs top to bottom.
        for record, group in queue:
            self._places.setdefault(record.id, self._places.get(group[0].id) or _age(group[0]))
        queue.sort(key=lambda waiting: self._places.get(waiting.group[0].id, _age(waiting.record)))
        self._show(queue)
        self._wanted = ()
        if server:
            return
        by_namespace: dict[str, list[Record]] = defaultdict(list)
        for waiting in (*queue[self.cursor :], *queue[: self.cursor]):
            by_namespace[waiting.record.namespace].append(waiting.record)
        for candidates in by_namespace.values():
            effects = await asyncio.to_thread(lambda c: self._open_service().effects(c), candidates)
            self.effects.update(effects)
            self._services.changed.emit()

    def _read(self, query: Query) -> list[QueuedCandidate]:
        service = self._open_service()
        queue = in_review_order(service.candidates(), service.definitions.keys)
        return service.read(lambda catalog: _matching(queue, catalog, query))

    def _show(self, queue: list[QueuedCandidate]) -> None:
        """Replace the queue. The cursor stays on its candidate, or goes to the next one left."""
        places = {waiting.record.id: index for index, waiting in enumerate(queue)}
        onward = (w.record.id for w in (*self.queue[self.cursor :], *self.queue[: self.cursor]))
        cursor = next((places[id] for id in (*self._wanted, *onward) if id in places), 0)
        self.queue = queue
        self.ticked = {id: queue[places[id]].record for id in self.ticked if id in places}
        self._publish(cursor)


def _age(record: Record) -> tuple[str, str]:
    return record.created_at, record.id


class ServerReviewer:
    """Review through a server's endpoints. They show no active fact, so no effect is foreseen."""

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
        """The shown candidates, if all still wait. B4's reject would delete an approved one."""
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
