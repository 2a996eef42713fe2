"""The base class of the Memory panel's lists."""

from __future__ import annotations

from collections.abc import Sequence

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.session.services import Services
from b4tui.core.memory.records import Record


class MemoryView:
    """Rows with a cursor. Subclasses load them in threads."""

    def __init__(self, services: Services) -> None:
        self.text = ""
        """The search line."""
        self.cursor = 0
        self.ticked: dict[str, Record] = {}
        self.loaded = False
        self.stale = True
        self.loading = LatestTask(services)
        self._wanted: Sequence[str] = ()
        self._services = services

    def __len__(self) -> int:
        raise NotImplementedError

    def record_at(self, index: int) -> Record | None:
        """The record of a row, or None until it has been read."""
        raise NotImplementedError

    async def load(self) -> None:
        raise NotImplementedError

    @property
    def current(self) -> Record | None:
        return self.record_at(self.cursor) if self.cursor < len(self) else None

    @property
    def targets(self) -> list[Record]:
        """What a key acts on: the ticked records, or else the one under the cursor."""
        return [*self.ticked.values()] or [record for record in [self.current] if record]

    def reload(self) -> None:
        self.stale = False
        self.loading.start(self.load)

    def search(self, text: str) -> None:
        if text != self.text:
            self.text, self.ticked = text, {}
            self.reload()
            self._services.changed.emit()

    def move_to(self, index: int) -> None:
        self.cursor = max(min(index, len(self) - 1), 0)
        self._services.changed.emit()

    def point_at(self, ids: Sequence[str]) -> None:
        """After the next load, the cursor goes to the first of these that is in the list."""
        self._wanted = ids

    def tick(self) -> None:
        if record := self.current:
            if self.ticked.pop(record.id, None) is None:
                self.ticked[record.id] = record
            self.move_to(self.cursor + 1)

    def _publish(self, cursor: int) -> None:
        self.loaded, self.loading.problem = True, ""
        self.move_to(cursor)
