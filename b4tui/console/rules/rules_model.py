"""The rules of an open console, kept current whoever changes them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from b4tui.console.background.file_poller import REST_S
from b4tui.console.background.pause import pause
from b4tui.console.rules.rule_change_log import RuleChange
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.session.services import Services
from b4tui.core.errors import StoreError
from b4tui.core.permissions.rule_state import RuleState
from b4tui.core.storage.files import file_version

STORE_POLL_S = 3
"""A store has no file to watch, and any replica may change it."""


class LiveRules:
    def __init__(self, services: Services) -> None:
        self.rule_service = RuleService.of(services)
        self.dialect = services.target.traits.dialect
        self.state: RuleState | None = None
        self.can_undo = False
        self._services = services
        self._stale = asyncio.Event()
        services.connection.changed.connect(self._stale.set)

    @property
    def console_saves(self) -> bool:
        return self.state is not None and self.state.console_saves

    @property
    def _lists_a_store(self) -> bool:
        return self.state is not None and self.state.in_store and not self.state.limits

    async def run(self) -> None:
        """Keep `state` current until cancelled."""
        seen = None
        if rule_service := self.rule_service:
            self._services.file_poller.watch(lambda: [rule_service.file.path], self._stale)
        while self.rule_service is not None:
            self._stale.clear()
            status = self._services.connection.status
            # A summary taken during a load would evaluate the config a second time.
            if status.phase not in ("starting", "reloading"):
                version = await asyncio.to_thread(file_version, self.rule_service.file.path)
                now = version, self._services.connection.description, status
                if seen != now or self._lists_a_store:
                    with suppress(StoreError):  # the journal's, which the thread list reports
                        await self._refresh(only_if_changed=seen == now)
                        seen = now
            await pause(STORE_POLL_S if self._lists_a_store else REST_S, unless=self._stale)

    async def apply(self, work: Callable[[], RuleChange]) -> RuleChange:
        change = await asyncio.to_thread(work)
        await self._refresh()
        return change

    async def _refresh(self, *, only_if_changed: bool = False) -> None:
        old = self.state
        new, self.can_undo = await asyncio.to_thread(self._read)
        if only_if_changed and old and (old.entries, old.problem) == (new.entries, new.problem):
            return
        self.state = new
        self._services.changed.emit()

    def _read(self) -> tuple[RuleState, bool]:
        assert self.rule_service is not None
        state = self.rule_service.state()
        _ = state.entries  # Sorted here, and not on the screen's thread.
        return state, self.rule_service.can_undo()
