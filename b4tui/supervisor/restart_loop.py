"""Owning an app's runtime: start it, reload it after a save, restart it after a crash."""

from __future__ import annotations

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError, B4Error
from b4tui.supervisor.process.child import Child, ExitedError
from b4tui.supervisor.process.ports import choose_port, reserve_port, url_of
from b4tui.supervisor.process.waiting import finish, unless
from b4tui.supervisor.reporting.reporter import Reporter
from b4tui.supervisor.reporting.status import Phase, RuntimeStatus
from b4tui.supervisor.sharing.keeper import start_keeper
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock, PublishedState
from b4tui.supervisor.watch.sources import outside_sources
from b4tui.supervisor.watch.watcher import Watcher

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 30.0
# A runtime that lasted this long did not crash because of its start.
STABLE_S = 30.0
_NAMED_CHANGES = 3


@dataclass(frozen=True)
class LaunchOptions:
    """What the user asked of the runtime."""

    app: App
    env_file: Path | None
    port: int | None
    watch: bool
    allow_other_users: bool = False
    debug_port: int | None = None
    """0 is any that is free."""

    def unmet_by(
        self, pid: int, port: int | None, env_file: Path | None, debug_port: int | None = None
    ) -> str | None:
        """The refusal to share a runtime with another port or env file, if it has one. Blocks."""
        if self.port and port and self.port != port:
            option, actual = "--port", f"on port {port}"
        elif self.debug_port is not None and (self.debug_port or debug_port or 0) != debug_port:
            option, actual = "--debug-port", f"with the debug port {debug_port or 'closed'}"
        elif (
            self.env_file
            and env_file
            and (self.app.root / self.env_file).resolve() != env_file.resolve()
        ):
            option, actual = "--env-file", f"with {env_file}"
        else:
            return None
        return (
            f"Process {pid} already runs this app {actual}. "
            f"Quit it, or leave out {option} to share its runtime."
        )


class Owner(ABC):
    """The holder of an app's lock, which restarts its runtime. Each language has a subclass."""

    def __init__(
        self,
        options: LaunchOptions,
        ownership: OwnershipLock,
        reporter: Reporter,
        earlier_port: int | None,
    ) -> None:
        assert ownership.lock is not None
        self._options = options
        self._ownership = ownership
        self._reporter = reporter
        self._port = earlier_port
        self._debug_port: int | None = None
        self._reserved = ExitStack()
        """Holds the ports, on which nothing listens while the app loads or is broken."""
        self._lock = ownership.lock
        self._watcher = Watcher(options.app.root, self._on_change, reporter.note, options.app.kind)
        self._serving: Child | None = None
        """The child that `_run_process` started, until it is told to stop."""
        self._changed: set[Path] = set()
        self._reload = asyncio.Event()
        self._cut_runs = asyncio.Event()
        self._unpublished = asyncio.Event()
        self._retry_s = FIRST_RETRY_S
        self._loads = 0
        self._read_at_ns = 0
        self._started_at = ""
        self._attached = False
        """Whether the runtime is the user's own `b4 dev`, which outlasts this process."""

    def reload_now(self) -> None:
        self._reload.set()
        self._cut_runs.set()

    async def run(self) -> None:
        options = self._options
        publisher = asyncio.create_task(self._keep_publishing())
        try:
            self._report("starting")
            await self._warm_up()
            if options.watch:
                await self._watcher.start([self._ownership.reload_file])
            while True:
                await self._run_once()
        finally:
            publisher.cancel()
            self._reserved.close()
            endings = (self._leave(publisher), self._watcher.stop())
            await finish(asyncio.gather(*endings, return_exceptions=True))

    async def _warm_up(self) -> None:  # noqa: B027
        """Do now whatever would make the next start quicker."""

    @abstractmethod
    async def _run_process(self) -> None:
        """Start a process and serve until a reload is due. Raises `ExitedError` or `B4Error`."""

    @abstractmethod
    async def _close(self) -> None:
        """End every process."""

    async def _stop(self) -> None:
        child, self._serving = self._serving, None
        if child:
            await child.stop()

    async def _leave(self, publisher: asyncio.Task[None]) -> None:
        """End every process, but for a runtime that others are using."""
        await asyncio.wait([publisher])
        child, ready = self._serving, self._reporter.status.phase == "ready"
        if not self._ownership.shut_out_users() and ready and child and child.running:
            with suppress(OSError):
                await asyncio.to_thread(self._hand_to_keeper, child.descriptors)
                await child.let_go()
        await self._close()

    def _hand_to_keeper(self, descriptors: list[int]) -> None:
        keeper = start_keeper(self._options.app, descriptors)
        self._ownership.hand_on(replace(self._state(), lasting=False, keeper=keeper))

    async def _run_once(self) -> None:
        """Run one process, and return when it is time for the next."""
        began = time.monotonic()
        try:
            await self._run_process()
        except ExitedError as error:
            if time.monotonic() - began > STABLE_S:
                self._retry_s = FIRST_RETRY_S
            await self._back_off(error)
        except B4Error as error:
            await self._wait_for_fix(error)
        if self._reload.is_set():
            self._retry_s = FIRST_RETRY_S
            self._report("reloading", self._name_changes())
        else:
            self._report("starting")
        await self._stop()

    async def _begin(self) -> int:
        """Forget the saves so far, since the app is about to be read, and choose its port."""
        self._forget_changes()
        self._port = await asyncio.to_thread(choose_port, self._options.port, self._port)
        if (wanted := self._options.debug_port) is not None:
            last, self._debug_port = self._debug_port, None
            self._debug_port = await asyncio.to_thread(choose_port, wanted, last, "--debug-port")
        self._reserved.close()
        for port in filter(None, (self._port, self._debug_port)):
            self._reserved.enter_context(reserve_port(port))
        return self._port

    def _forget_changes(self) -> None:
        self._changed.clear()
        self._reload.clear()
        self._cut_runs.clear()
        self._read_at_ns = time.time_ns()

    async def _back_off(self, error: ExitedError) -> None:
        delay, self._retry_s = self._retry_s, min(self._retry_s * 2, LONGEST_RETRY_S)
        headline = f"The runtime {error.cause}. Restarting in {delay:g} s."
        self._report("crashed", "\n".join([headline, *error.last_lines]))
        await unless(self._reload, asyncio.sleep(delay))

    async def _wait_for_fix(self, error: B4Error) -> None:
        if isinstance(error, AppError) and error.file:
            self._watch(Path(error.file))
        self._report("failed", str(error))
        await self._stop()
        if self._options.watch:
            await self._warm_up()
        await self._reload.wait()

    def _watch(self, file: Path) -> None:
        path = os.path.normpath(self._options.app.root / file)
        self._watcher.include(Path(path), self._read_at_ns)

    async def _watch_outside(self, sources: Iterable[str], read_at_ns: int) -> None:
        """Watch the code that the app takes from beyond its root."""
        if self._options.watch:
            files = await asyncio.to_thread(outside_sources, self._options.app, sources)
            self._watcher.include_all(files, read_at_ns)

    def _on_change(self, files: set[Path]) -> None:
        request = self._ownership.reload_file
        self._changed |= files - {request}
        self._reload.set()
        if request in files:
            self._cut_runs.set()

    def _name_changes(self) -> str:
        root = self._options.app.root
        names = sorted(os.path.relpath(file, root) for file in self._changed)
        others = len(names) - _NAMED_CHANGES
        more = f" and {others} more" if others > 0 else ""
        return ", ".join(names[:_NAMED_CHANGES]) + more or "on request"

    def _report(self, phase: Phase, detail: str = "", *, waiting: bool = False) -> None:
        url = url_of(self._port) if self._port and self._loads else None
        self._unpublished.set()
        self._reporter.set_status(
            RuntimeStatus(phase, url, detail, waiting, self._attached, self._debug_port)
        )

    async def _keep_publishing(self) -> None:
        while True:
            await self._unpublished.wait()
            self._unpublished.clear()
            try:
                await finish(asyncio.to_thread(self._ownership.publish, self._state()))
            except OSError as error:
                self._reporter.note(f"Cannot tell other consoles about this runtime: {error}")

    def _state(self) -> PublishedState:
        status, description = self._reporter.status, self._reporter.description
        return PublishedState(
            pid=os.getpid(),
            phase=status.phase,
            url=status.url,
            detail=status.detail,
            reload_waiting=status.reload_waiting,
            port=self._port,
            loads=self._loads,
            started_at=self._started_at,
            env_option=str(self._options.env_file) if self._options.env_file else None,
            mode_source=description.mode_source if description else None,
            env_file=str(description.env_file) if description else None,
            permissions_mode=description.permissions_mode if description else None,
            lasting=self._options.watch or self._attached,
            debug_port=status.debug_port,
        )
