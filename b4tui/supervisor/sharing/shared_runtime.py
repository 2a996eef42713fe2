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
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock, Posting

POLL_S = 0.25
# An owner on its way out frees the lock well within this time.
PATIENCE_S = 5.0


class SharedRuntime:
    def __init__(
        self, settings: LaunchOptions, ownership: OwnershipLock, reporter: Reporter
    ) -> None:
        self.port: int | None = None
        self._in_use = not settings.watch  # A one-shot command uses it throughout.
        self._settings = settings
        self._ownership = ownership
        self._reporter = reporter
        self._reload_wanted = False
        self._shown: Posting | None = None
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
            # First this, so that the runtime of the posting cannot end under us.
            admitted = self._ownership.set_in_use(self._in_use)
            posting = await asyncio.to_thread(self._ownership.read) if admitted else None
            if posting and (posting == self._shown or await self._show(posting)):
                self._last_sign_of_life = time.monotonic()
            else:
                self._show_silence(posting)
            await asyncio.sleep(POLL_S)
        self._ownership.set_in_use(False)

    async def _pass_on_reload(self) -> None:
        try:
            await asyncio.to_thread(self._ownership.request_reload)
        except OSError as error:
            self._reporter.note(f"Cannot ask the runtime's owner to reload: {error}")

    async def _show(self, posting: Posting) -> bool:
        """Take on the owner's status. False if it says ready and nothing answers."""
        if refusal := await asyncio.to_thread(self._unmet_option, posting):
            self._shown = posting
            self._reporter.set_status(RuntimeStatus("failed", detail=refusal))
            return True
        if posting.phase == "ready":
            await self._describe(posting)
            if not (posting.port and await asyncio.to_thread(is_healthy, posting.port)):
                return False
        self._shown = posting
        self.port = posting.port or self.port
        url = url_of(posting.port) if posting.url and posting.port else None
        status = RuntimeStatus(posting.phase, url, posting.detail, posting.reload_waiting, True)
        self._reporter.set_status(status)
        return True

    def _show_silence(self, posting: Posting | None) -> None:
        self._shown = None
        status = RuntimeStatus("starting", self._reporter.status.url, shared=True)
        if time.monotonic() - self._last_sign_of_life > PATIENCE_S:
            owner = f"Process {posting.pid}" if posting else "Another b4tui"
            detail = (
                f"{owner} owns this app's runtime, which does not answer. "
                "Reload it, or quit that b4tui and this one takes over."
            )
            status = replace(status, phase="failed", detail=detail)
        self._reporter.set_status(status)

    async def _describe(self, posting: Posting) -> None:
        if self._described == (posting.pid, posting.loads) or not posting.env_file:
            return
        self._described = (posting.pid, posting.loads)
        app, secrets = self._settings.app, self._reporter.secrets
        env_file = Path(posting.env_option) if posting.env_option else None
        await learn_secrets(secrets, app, Path(posting.env_file))
        # If a save has broken the app since, the owner is about to say so.
        with suppress(AppError):
            description = await describe_app(app, env_file, secrets=secrets, partial=True)
            self._reporter.set_description(
                replace(
                    description,
                    permissions_mode=posting.permissions_mode or description.permissions_mode,
                    mode_source=posting.mode_source or description.mode_source,
                )
            )

    def _unmet_option(self, posting: Posting) -> str | None:
        env_file = Path(posting.env_file) if posting.env_file else None
        return self._settings.unmet_by(posting.keeper or posting.pid, posting.port, env_file)
