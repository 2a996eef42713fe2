"""Following the `b4 dev` that the user started, since a second one would share its stores."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from b4tui.core.clock import iso
from b4tui.core.errors import AppError, B4Error
from b4tui.core.text.secrets import secret_values
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.node.node_commands import expected_env_file
from b4tui.supervisor.node.node_owner import NodeOwner
from b4tui.supervisor.node.running_dev import DevChild, RunningDev, find_running_dev, is_alive
from b4tui.supervisor.process.ports import is_healthy
from b4tui.supervisor.process.waiting import unless
from b4tui.supervisor.reporting.env_secrets import settle

POLL_S = 0.25
SEARCH_S = 1.0
# Its output goes to the user's terminal, so only time tells that a restart has failed.
RESTART_S = 15.0


class AttachingOwner(NodeOwner):
    """Starts a `b4 dev` only if there is none. The user's own is never signalled."""

    async def _live(self) -> None:
        dev = await asyncio.to_thread(find_running_dev, self._settings.app)
        if dev is None:
            await super()._live()
            return
        self._attached = True
        try:
            while dev is not None:
                await self._follow_dev(dev)
                dev = await self._await_return(dev)
        finally:
            self._attached, self._port = False, None

    async def _follow_dev(self, dev: RunningDev) -> None:
        """Mirror its state until it ends."""
        self._forget_changes()
        self._reporter.note(f"Attaching to the app's own b4 dev, process {dev.process.pid}")
        child: DevChild | None = None
        down_since = time.monotonic()
        while await asyncio.to_thread(is_alive, dev.process):
            await self._pass_on_reload()
            if child and not await asyncio.to_thread(is_alive, child.process):
                child, down_since = None, time.monotonic()
                self._report("reloading", self._name_changes() if self._changed else "b4 dev")
            if child is None:
                child = await self._adopt_child(dev)
            overdue = child is None and time.monotonic() - down_since > RESTART_S
            if overdue and self._reporter.status.phase != "failed":
                self._report("failed", await self._why_down(dev))
            await asyncio.sleep(POLL_S)

    async def _adopt_child(self, dev: RunningDev) -> DevChild | None:
        """Report it ready, if it has a child that answers."""
        child = await asyncio.to_thread(dev.child)
        if child is None or not await asyncio.to_thread(is_healthy, child.port):
            return None
        app, secrets = self._settings.app, self._reporter.secrets
        env_file = await asyncio.to_thread(expected_env_file, app, dev.env_file)
        unmet = self._settings.unmet_by
        if refusal := await asyncio.to_thread(unmet, dev.process.pid, child.port, env_file):
            raise B4Error(refusal)
        secrets.add(secret_values(child.environment))
        try:
            description = await describe_app(app, dev.env_file, secrets=secrets, partial=True)
        except AppError as error:
            self._reporter.note(f"Cannot read the config: {error}")
        else:
            # Its shell may have set another permission mode than ours has.
            self._reporter.set_description(
                await settle(description, app, secrets, child.environment)
            )
            await self._watch_outside(description.sources, int(child.started_s * 1e9))
        self._port = child.port
        self._loads += 1
        self._changed.clear()
        self._started_at = iso(datetime.fromtimestamp(child.started_s, UTC))
        self._report("ready")
        return child

    async def _why_down(self, dev: RunningDev) -> str:
        try:
            await describe_app(self._settings.app, dev.env_file, secrets=self._reporter.secrets)
        except AppError as error:
            return str(error)
        return f"The app's own `b4 dev` (process {dev.process.pid}) is not serving. See its output."

    async def _pass_on_reload(self) -> None:
        """B4 restarts when any file in the app's folder is touched."""
        if self._reload.is_set():
            self._reload.clear()
            self._cut_runs.clear()
            try:
                await asyncio.to_thread(self._settings.app.config_file.touch)
            except OSError as error:
                self._reporter.note(f"Cannot have b4 dev restart: {error}")

    async def _await_return(self, ended: RunningDev) -> RunningDev | None:
        """The user may be restarting it, so ours is started only on request."""
        self._report(
            "crashed",
            f"The app's own `b4 dev` (process {ended.process.pid}) has ended. "
            "Start it again, and b4tui attaches to it.",
        )
        return await unless(self._cut_runs, self._search())

    async def _search(self) -> RunningDev:
        while True:
            with suppress(B4Error):  # Its child is on its way out.
                if dev := await asyncio.to_thread(find_running_dev, self._settings.app):
                    return dev
            await asyncio.sleep(SEARCH_S)

    def _on_change(self, files: set[Path]) -> None:
        root = self._settings.app.root
        seen_by_b4 = all(file.is_relative_to(root) for file in files)
        if self._attached and seen_by_b4 and self._ownership.reload_file not in files:
            self._changed |= files
        else:
            super()._on_change(files)
