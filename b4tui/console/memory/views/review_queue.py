"""The review queue."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from b4tui.console.memory.query import Query
from b4tui.console.memory.views.memory_view import MemoryView
from b4tui.console.memory.views.queue import QueuedCandidate
from b4tui.console.memory.views.reviewers import Reviewer
from b4tui.console.session.services import Services
from b4tui.core.memory.records import Record
from b4tui.core.memory.review import Effect


class Review(MemoryView):
    def __init__(self, services: Services, reviewer: Reviewer) -> None:
        super().__init__(services)
        self.reviewer = reviewer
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
        """Move on from those that have been decided, without waiting for the store."""
        for decided in (waiting for waiting in self.queue if waiting.record.id in ids):
            for rival in decided.group:
                self.effects.pop(rival.id, None)
        self._show([waiting for waiting in self.queue if waiting.record.id not in ids])

    async def load(self) -> None:
        queue = await self.reviewer.queue(Query.parse(self.text))
        # A group keeps its place when its oldest member goes, so that a review runs top to bottom.
        for record, group in queue:
            self._places.setdefault(record.id, self._places.get(group[0].id) or _age(group[0]))
        queue.sort(key=lambda waiting: self._places.get(waiting.group[0].id, _age(waiting.record)))
        self._show(queue)
        self._wanted = ()
        by_namespace: dict[str, list[Record]] = defaultdict(list)
        for waiting in (*queue[self.cursor :], *queue[: self.cursor]):
            by_namespace[waiting.record.namespace].append(waiting.record)
        for candidates in by_namespace.values():
            effects = await self.reviewer.effects(candidates)
            self.effects.update(effects)
            self._services.changed.emit()

    def _show(self, queue: list[QueuedCandidate]) -> None:
        """The cursor stays on its candidate, or goes to the next that is left."""
        places = {waiting.record.id: index for index, waiting in enumerate(queue)}
        onward = (w.record.id for w in (*self.queue[self.cursor :], *self.queue[: self.cursor]))
        cursor = next((places[id] for id in (*self._wanted, *onward) if id in places), 0)
        self.queue = queue
        self.ticked = {id: queue[places[id]].record for id in self.ticked if id in places}
        self._publish(cursor)


def _age(record: Record) -> tuple[str, str]:
    return record.created_at, record.id
