"""Keeping a runtime available for an app: our own, or the one that another process has."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.text.safe import SECRETS
from b4tui.core.text.secrets import Secrets, secret_values
from b4tui.supervisor.process.waiting import finish
from b4tui.supervisor.reporting.log import LogLine, RuntimeLog
from b4tui.supervisor.reporting.reporter import Reporter
from b4tui.supervisor.reporting.status import RuntimeStatus
from b4tui.supervisor.restart_loop import LaunchOptions
from b4tui.supervisor.runtimes.attaching import AttachingOwner
from b4tui.supervisor.runtimes.python_owner import PythonOwner
from b4tui.supervisor.runtimes.shared_runtime import SharedRuntime
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock


class Supervisor:
    """The source of an app's runtime. It calls back on the event loop, and never blocks it.

    `watch=False` is for one-shot commands: saves reload nothing, and no fork server is kept.
    The secret values of the environment and of the app's env file are added to `secrets`.
    """

    def __init__(
        self,
        app: App,
        *,
        env_file: Path | None = None,
        port: int | None = None,
        allow_other_users: bool = False,
        debug_port: int | None = None,
        watch: bool = True,
        secrets: Secrets | None = None,
        log: RuntimeLog | None = None,
        on_status: Callable[[RuntimeStatus], None] | None = None,
        on_description: Callable[[AppDescription], None] | None = None,
        on_log: Callable[[LogLine], None] | None = None,
    ) -> None:
        secrets = secrets or SECRETS
        secrets.add(secret_values(os.environ))
        self.log = RuntimeLog() if log is None else log
        self._options = LaunchOptions(app, env_file, port, watch, allow_other_users, debug_port)
        self._reporter = Reporter(secrets, self.log, on_status, on_description, on_log)
        self._reload: Callable[[], None] = lambda: None
        self._ownership = OwnershipLock(app)
        self._shared: SharedRuntime | None = SharedRuntime(
            self._options, self._ownership, self._reporter
        )

    @property
    def status(self) -> RuntimeStatus:
        return self._reporter.status

    @property
    def description(self) -> AppDescription | None:
        """The description from the last load that succeeded."""
        return self._reporter.description

    def reload_now(self) -> None:
        """Reload without waiting for runs, or retry a runtime that failed or crashed."""
        self._reload()

    def set_in_use(self, in_use: bool) -> None:
        """While in use, a shared runtime outlasts its owner."""
        if self._shared is not None:
            self._shared.set_in_use(in_use)

    def runs_ended_by_leaving(self, ours: int, others: int) -> int:
        """How many of the runs in progress could be cut short if this process ended now."""
        if self._shared is not None:
            return ours if self._shared.keeps_runtime else 0
        if self.status.shared or self.status.phase != "ready":
            return 0
        # Another b4tui keeps the runtime for its own run, and for no longer.
        return ours + (0 if others == 1 and self._ownership.has_users() else others)

    async def run(self) -> None:
        """Supervise until cancelled. By then, all that is left is a runtime that others use."""
        ownership = self._ownership
        try:
            earlier_port = await self._share_until_free()
            self._shared = None
            owner_class = AttachingOwner if self._options.app.traits.run_by_b4 else PythonOwner
            owner = owner_class(self._options, ownership, self._reporter, earlier_port)
            self._reload = owner.reload_now
            await owner.run()
        finally:
            await finish(asyncio.to_thread(ownership.release))

    async def _share_until_free(self) -> int | None:
        """Return holding the lock, with the port of the runtime that was shared until then."""
        shared = self._shared
        assert shared is not None
        while True:
            self._reload = shared.reload_now
            try:
                await shared.run()
            except StoreError as error:
                retry = asyncio.Event()
                self._reload = retry.set
                self._reporter.set_status(RuntimeStatus("failed", detail=str(error)))
                await retry.wait()
            else:
                return shared.port
