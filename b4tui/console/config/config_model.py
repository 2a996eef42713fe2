"""The config of an open console, examined again whenever the app or its rules change."""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.config.setting_rows import Setting, changes, settings
from b4tui.console.rules.rules_model import LiveRules
from b4tui.console.session.services import Services
from b4tui.core.app.findings import Finding

if TYPE_CHECKING:
    from b4tui.console.config.app_check import Examination
    from b4tui.core.app.description import AppDescription


class LiveConfig:
    def __init__(self, services: Services, rules: LiveRules) -> None:
        self.examined: Examination | None = None
        self.settings: list[Setting] = []
        self.findings: list[Finding] = []
        self.changes: list[str] = []
        """What the last reload changed."""
        self.task = LatestTask(services)
        self._services = services
        self._rules = rules
        self._seen: object = None
        self._shown: AppDescription | None = None

    def keep_current(self) -> None:
        """Examine the app if it changed. Only a screen that shows the config calls this."""
        connection, state = self._services.connection, self._rules.state
        now = connection.status, connection.description, state and state.problem
        if now != self._seen and connection.status.phase not in ("starting", "reloading"):
            self._seen = now
            self.task.start(self._examine)

    async def _examine(self) -> None:
        stores, connection = self._services.stores, self._services.connection
        rule_service = self._rules.rule_service
        if stores is None or rule_service is None:
            return
        # The settings and their changes need not wait for the checks, and must agree.
        earlier, served = connection.earlier, connection.description
        if served and served is not self._shown:
            self.settings = await asyncio.to_thread(settings, stores.app, served)
            self.changes = list(changes(stores.app, earlier, served)) if earlier else []
            self._shown = served
            self._services.changed.emit()
        await asyncio.to_thread(import_module, "b4tui.console.config.app_check")  # It is slow.
        from b4tui.console.config.app_check import b4_findings, combined, examine

        examined = self.examined = await asyncio.to_thread(examine, stores, rule_service)
        self.findings = examined.findings
        if description := examined.description or connection.description:
            self.settings = settings(stores.app, description)
        self._services.changed.emit()
        self.findings = combined(examined.findings, await b4_findings(stores.app))
