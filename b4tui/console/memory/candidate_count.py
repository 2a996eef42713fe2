"""The number of waiting candidates, for the tab and the status line. It is loaded at start-up."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from b4tui.client.errors import RefusedError
from b4tui.console.background.file_poller import REST_S, database_files
from b4tui.console.background.pause import pause
from b4tui.console.session.services import Services
from b4tui.console.stores import Stores
from b4tui.core.errors import B4Error

REMOTE_POLL_S = 3.0


class CandidateCount:
    """The count. It stays as it was while the store cannot be read, and the panel says why."""

    def __init__(self, services: Services) -> None:
        self.count = 0
        self._services = services

    async def run(self) -> None:
        stores = self._services.stores
        await (self._follow_store(stores) if stores else self._follow_server())

    async def _follow_store(self, stores: Stores) -> None:
        # The runtime is evaluating the config already, and its description saves a second process.
        with suppress(B4Error):
            await self._services.connection.described()
        counter = await asyncio.to_thread(_counter, stores)
        written = asyncio.Event()
        self._services.file_poller.watch(
            database_files(stores.app.state_dir / "memory.sqlite"), written
        )
        self._services.connection.changed.connect(written.set)
        while True:
            written.clear()
            rest_s = REMOTE_POLL_S
            with suppress(B4Error):
                count, rest_s = await asyncio.to_thread(counter)
                self._set(count)
            await pause(rest_s, unless=written)

    async def _follow_server(self) -> None:
        while True:
            client = await self._services.connection.client(patient=True)
            try:
                self._set(len(await client.memory_candidates()))
            except B4Error as error:
                if isinstance(error, RefusedError) and error.status < 500:
                    return
            await asyncio.sleep(REMOTE_POLL_S)

    def _set(self, count: int) -> None:
        if count != self.count:
            self.count = count
            self._services.changed.emit()


def _counter(stores: Stores) -> Callable[[], tuple[int, float]]:
    """A function that gives the count, and how long to wait before asking again."""
    from b4tui.console.memory.record_sources import FileOrigin
    from b4tui.core.memory.search.conditions import Where
    from b4tui.core.memory.settings import DEFAULTS
    from b4tui.core.memory.sqlite.tables import count_records

    file = FileOrigin(stores.app, DEFAULTS)
    counted: object = None
    count = 0

    def counter() -> tuple[int, float]:
        nonlocal counted, count
        if custom := stores.custom("memory"):
            return len(custom.call("listCandidates", "")), REMOTE_POLL_S
        if (version := file.version()) != counted:
            with file.snapshot() as connection:
                count, counted = count_records(connection, Where("status = 'candidate'")), version
        return count, REST_S

    return counter
