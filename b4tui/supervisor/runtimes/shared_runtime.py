"""Using a runtime that another process owns, until its lock comes free."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from b4tui.core.errors import AppError
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.process.ports import is_healthy, url_of
from b4tui.supervisor.process.waiting import finish
from b4tui.supervisor.reporting.env_secrets import learn_secrets
from b4tui.supervisor.reporting.reporter import Reporter
from b4tui.supervisor.reporting.status import RuntimeStatus
from b4tui.supervisor.restart_loop import LaunchOptions
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock, PublishedState

POLL_S = 0.25
# An owner on its way out frees the lock well within this time.
PATIENCE_S = 5.0


class SharedRuntime:
    """Another process's runtime, as its owner's published state tells of it."""

    def __init__(
        self, options: LaunchOptions, ownership: OwnershipLock, reporter: Reporter
    ) -> None:
        self.port: int | None = None
        self._in_use = not options.watch  # A one-shot command uses it throughout.
        self._options = options
        self._ownership = ownership
        self._reporter = reporter
        self._reload_wanted = False
        self._shown: PublishedState | None = None
        self._described: tuple[int, int] | None = None
        self._last_sign_of_life = time.monotonic()

    def reload_now(self) -> None:
        self._reload_wanted = True

    @property
    def keeps_runtime(self) -> bool:
        """Whether the runtime may last only for as long as we use it."""
        return self._shown is not None and not self._shown.lasting

    def set_in_use(self, in_use: bool) -> None:
        self._in_use = in_use
        self._ownership.set_in_use(in_use)

    async def run(self) -> None:
        """Mirror the owner's status, and return holding the lock."""
        while not await finish(asyncio.to_thread(self._ownership.acquire)):
            if self._reload_wanted:
                self._reload_wanted = False
                await self._pass_on_reload()
            # Count as a user first, so that the runtime cannot end after its state is read.
            admitted = self._ownership.set_in_use(self._in_use)
            state = await asyncio.to_thread(self._ownership.read) if admitted else None
            if state and (state == self._shown or await self._show(state)):
                self._last_sign_of_life = time.monotonic()
            else:
                self._show_silence(state)
            await asyncio.sleep(POLL_S)
        self._ownership.set_in_use(False)

    async def _pass_on_reload(self) -> None:
        try:
            await asyncio.to_thread(self._ownership.request_reload)
        except OSError as error:
            self._reporter.note(f"Cannot ask the runtime's owner to reload: {error}")

    async def _show(self, state: PublishedState) -> bool:
        """Take on the owner's status. False if it says ready and nothing answers."""
        if refusal := await asyncio.to_thread(self._unmet_option, state):
            self._shown = state
            self._reporter.set_status(RuntimeStatus("failed", detail=refusal))
            return True
        if state.phase == "ready":
            await self._describe(state)
            if not (state.port and await asyncio.to_thread(is_healthy, state.port)):
                return False
        self._shown = state
        self.port = state.port or self.port
        url = url_of(state.port) if state.url and state.port else None
        status = RuntimeStatus(
            state.phase, url, state.detail, state.reload_waiting, True, state.debug_port
        )
        self._reporter.set_status(status)
        return True

    def _show_silence(self, state: PublishedState | None) -> None:
        self._shown = None
        status = RuntimeStatus("starting", self._reporter.status.url, shared=True)
        if time.monotonic() - self._last_sign_of_life > PATIENCE_S:
            owner = f"Process {state.pid}" if state else "Another b4tui"
            detail = (
                f"{owner} owns this app's runtime, which does not answer. "
                "Reload it, or quit that b4tui and this one takes over."
            )
            status = replace(status, phase="failed", detail=detail)
        self._reporter.set_status(status)

    async def _describe(self, state: PublishedState) -> None:
        if self._described == (state.pid, state.loads) or not state.env_file:
            return
        self._described = (state.pid, state.loads)
        app, secrets = self._options.app, self._reporter.secrets
        env_file = Path(state.env_option) if state.env_option else None
        await learn_secrets(secrets, app, Path(state.env_file))
        # If a save has broken the app since, the owner is about to say so.
        with suppress(AppError):
            description = await describe_app(app, env_file, secrets=secrets, partial=True)
            self._reporter.set_description(
                replace(
                    description,
                    permissions_mode=state.permissions_mode or description.permissions_mode,
                    mode_source=state.mode_source or description.mode_source,
                )
            )

    def _unmet_option(self, state: PublishedState) -> str | None:
        env_file = Path(state.env_file) if state.env_file else None
        return self._options.unmet_by(
            state.keeper or state.pid, state.port, env_file, state.debug_port
        )
