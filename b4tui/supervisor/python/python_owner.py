"""Owning a Python app's runtime: every save gets a new process, once the runs have ended."""

from __future__ import annotations

import asyncio
from pathlib import Path

from b4tui.supervisor.process.child import Child
from b4tui.supervisor.process.waiting import unless
from b4tui.supervisor.python.app_venv import AppVenv
from b4tui.supervisor.python.launcher import PythonLauncher
from b4tui.supervisor.reporting.env_secrets import learn_secrets, settle
from b4tui.supervisor.reporting.reporter import Reporter
from b4tui.supervisor.restart_loop import LaunchOptions, Owner
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock


class PythonOwner(Owner):
    def __init__(
        self,
        settings: LaunchOptions,
        ownership: OwnershipLock,
        reporter: Reporter,
        earlier_port: int | None,
    ) -> None:
        super().__init__(settings, ownership, reporter, earlier_port)
        self._launcher = PythonLauncher(
            settings.app, settings.env_file, reporter.output, self._lock
        )

    @property
    def _serving(self) -> Child | None:
        return self._launcher.current

    async def _warm_up(self) -> None:
        await self._launcher.keep_spare()

    async def _live(self) -> None:
        await self._launcher.prepare()
        if await self._start():
            await self._serve()

    async def _stop(self) -> None:
        await self._launcher.stop()

    async def _close(self) -> None:
        await self._launcher.close()

    async def _start(self) -> bool:
        """Load the app as it is now. False if another save came first."""
        starting = self._launcher.start(
            await self._begin(),
            self._on_env_file,
            allow_other_users=self._settings.allow_other_users,
        )
        if (description := await unless(self._reload, starting)) is None:
            return False
        self._loads += 1
        if self._loads == 1 and (note := await asyncio.to_thread(self._note_on_venv)):
            self._reporter.note(note)
        await self._watch_outside(description.sources, self._read_at_ns)
        secrets = self._reporter.secrets
        self._reporter.set_description(await settle(description, self._settings.app, secrets))
        return True

    def _note_on_venv(self) -> str:
        venv = AppVenv.of(self._settings.app)
        return venv.overridden() if venv else ""

    async def _serve(self) -> None:
        self._report("ready")
        if self._settings.watch:
            await self._warm_up()
        if exit_error := await unless(self._reload, self._launcher.wait()):
            raise exit_error
        if not self._cut_runs.is_set():
            draining = self._launcher.drain(lambda: self._report("ready", waiting=True))
            await unless(self._cut_runs, draining)

    async def _on_env_file(self, file: Path) -> None:
        self._watch(file)
        await learn_secrets(self._reporter.secrets, self._settings.app, file)
