"""Owning a Node app's `b4 dev`. B4 restarts its own child; it is relaunched where it cannot."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from b4tui.core.app.description import AppDescription
from b4tui.core.clock import iso
from b4tui.core.env.env_file import read_node_env
from b4tui.core.errors import AppError
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.node.dev_output import DevOutput
from b4tui.supervisor.node.node_commands import dev_command, expected_env_file
from b4tui.supervisor.node.spare_bridge import SpareBridge
from b4tui.supervisor.node.toolchain import B4_BIN, ToolchainError, find_b4
from b4tui.supervisor.process.child import Child
from b4tui.supervisor.process.ports import is_healthy, url_of
from b4tui.supervisor.process.waiting import finish, unless
from b4tui.supervisor.reporting.env_secrets import learn_secrets
from b4tui.supervisor.reporting.reporter import Reporter
from b4tui.supervisor.restart_loop import LaunchOptions, Owner
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock

# B4 prints its line within milliseconds of a save that it has noticed.
MISSED_SAVE_S = 1.0
_TICK_S = 0.25


class _Describer:
    """The app's current description, read through the bridge, since `b4 dev` gives none."""

    def __init__(
        self, options: LaunchOptions, reporter: Reporter, on_done: Callable[[], None]
    ) -> None:
        self.current: AppDescription | None = None
        """None while the app is being read, and if its config cannot be evaluated."""
        self.fault: AppError | None = None
        self._options = options
        self._reporter = reporter
        self._on_done = on_done
        self._spare = SpareBridge()
        self._began_ns = -1
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def refresh(self, changed_at_ns: int) -> None:
        """Read the app in the background, unless that was begun after the change."""
        if self._began_ns < changed_at_ns:
            self._began_ns = time.time_ns()
            self.current = self.fault = None
            self._task = asyncio.create_task(self._describe(self._task))
            self._task.add_done_callback(lambda _: self._on_done())

    async def wait(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])

    async def stop(self) -> None:
        try:
            await _cancel(self._task)
        finally:
            await self._spare.stop()

    def prepare(self) -> None:
        """Get ready for the next save. This takes CPU, so call it only once B4 has loaded."""
        if self._options.watch:
            self._spare.start()

    async def _describe(self, outdated: asyncio.Task[None] | None) -> None:
        await _cancel(outdated)
        app, env_file, secrets = self._options.app, self._options.env_file, self._reporter.secrets
        try:
            description = await describe_app(
                app, env_file, secrets=secrets, partial=True, spare=self._spare
            )
        except AppError as error:
            self.fault = error
            self._reporter.note(f"Cannot read the config: {error}")
        else:
            self.current = description
            self.fault = description.fault.error() if description.fault else None
            self._reporter.set_description(description)


async def _cancel(task: asyncio.Task[None] | None) -> None:
    if task is not None:
        task.cancel()
        await finish(asyncio.wait([task]))


@dataclass
class _Launch:
    """One `b4 dev`, and what it read once and will never read again."""

    child: Child
    port: int
    output: DevOutput
    env_file: Path
    variables: dict[str, str]
    description: AppDescription | None = None
    saved_at_ns: int = 0


class NodeOwner(Owner):
    """The owner of a `b4 dev`, whose state it reads from the lines that B4 prints."""

    def __init__(
        self,
        options: LaunchOptions,
        ownership: OwnershipLock,
        reporter: Reporter,
        earlier_port: int | None,
    ) -> None:
        super().__init__(options, ownership, reporter, earlier_port)
        self._wake = asyncio.Event()
        self._describer = _Describer(options, reporter, self._wake.set)
        self._unreviewed: set[Path] = set()
        self._watched: AppDescription | None = None

    async def _run_process(self) -> None:
        self._describer.refresh(time.time_ns())
        await unless(self._reload, self._follow(await self._start()))

    async def _close(self) -> None:
        await finish(asyncio.gather(self._stop(), self._describer.stop()))

    async def _start(self) -> _Launch:
        app, option = self._options.app, self._options.env_file
        self._unreviewed.clear()
        port = await self._begin()
        env_file = await asyncio.to_thread(expected_env_file, app, option)
        variables = await self._read_env(env_file)
        try:
            b4 = await asyncio.to_thread(find_b4, app)
        except ToolchainError:
            self._watch(B4_BIN)
            raise
        output = DevOutput(url_of(port))

        def on_output(source: str, line: str) -> None:
            self._reporter.output(source, line)
            if output.read(source, line):
                self._wake.set()

        self._serving = Child(
            dev_command(app, b4, port, option, self._debug_port), on_output, self._lock
        )
        return _Launch(self._serving, port, output, env_file, variables)

    async def _follow(self, launch: _Launch) -> None:
        """Mirror B4's state until it has to be relaunched. Raises if it ends."""
        while launch.child.running:
            self._wake.clear()
            if cause := await self._cause_to_relaunch(launch):
                self._reporter.note(f"Relaunching b4 dev: {cause}")
                self._reload.set()
                return
            settled = await self._mirror(launch)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if settled else _TICK_S):
                    await unless(self._wake, launch.child.wait())
        exited = await launch.child.wait()
        if launch.output.has_served or not launch.output.error:
            raise exited
        await self._describer.wait()
        if description := self._describer.current:
            await self._watch_outside(description.sources, self._read_at_ns)
        if launch.saved_at_ns or self._unreviewed:
            self._reload.set()  # B4 may have read the files before that save.
            return
        raise self._explain(launch)

    async def _cause_to_relaunch(self, launch: _Launch) -> str | None:
        files, self._unreviewed = self._unreviewed, set()
        if launch.env_file in files and await self._read_env(launch.env_file) != launch.variables:
            return "it would keep the old values of the env file."
        if code := files - {launch.env_file}:
            if not all(file.is_relative_to(self._options.app.root) for file in code):
                return "it watches nothing outside the app's folder."
            launch.saved_at_ns = max(launch.saved_at_ns, await asyncio.to_thread(_saved_at, code))
        output = launch.output
        self._describer.refresh(max(launch.saved_at_ns, output.reload_began_ns))
        if description := self._describer.current:
            if description is not self._watched:
                self._watched = description
                await self._watch_outside(description.sources, output.load_began_ns)
            if launch.description is None and not launch.saved_at_ns:
                await self._adopt_first(launch, description)
            if _read_once(description) != _read_once(launch.description):
                return "it reads `env` and `appDir` only as it starts."
        overdue = time.time_ns() - launch.saved_at_ns > MISSED_SAVE_S * 1e9
        if _awaits_restart(launch) and output.phase in ("ready", "failed") and overdue:
            return "it did not notice a save."
        return None

    async def _adopt_first(self, launch: _Launch, description: AppDescription) -> None:
        launch.description = description
        if description.env_file != launch.env_file:
            launch.env_file = description.env_file
            launch.variables = await self._read_env(launch.env_file)

    async def _mirror(self, launch: _Launch) -> bool:
        """Report B4's state. False if it needs another look soon, even if nothing wakes it."""
        output, shown = launch.output, self._reporter.status
        fault = self._describer.fault
        if output.phase == "reloading" and fault and fault.line:
            # B4's own error comes by another pipe, and can overtake its `Restarting` line.
            self._report("failed", str(fault))
        elif output.phase == "reloading":
            if shown.phase != "reloading":
                self._report("reloading", output.reason)
        elif output.phase == "failed" and not self._describer.busy:
            self._report("failed", str(self._explain(launch)))
            self._describer.prepare()
        elif output.phase == "ready" and shown.phase != "ready":
            if self._describer.busy or _awaits_restart(launch):
                return False
            if not await asyncio.to_thread(is_healthy, launch.port) or output.phase != "ready":
                return False
            self._report_loaded(output.load_began_ns / 1e9)
            self._describer.prepare()
        return not _awaits_restart(launch)

    def _report_loaded(self, began_s: float) -> None:
        self._loads += 1
        self._changed.clear()
        self._started_at = iso(datetime.fromtimestamp(began_s, UTC))
        self._report("ready")

    def _explain(self, launch: _Launch) -> AppError:
        """B4's own words, with the place where the bridge found the same fault."""
        app = self._options.app
        said = launch.output.error
        if (fault := self._describer.fault) and fault.message in self._reporter.secrets.mask(said):
            return fault
        said = said.replace(f"{app.root}{os.sep}", "")
        if not (fault or launch.output.has_served) and any(n in said for n in launch.variables):
            said += (
                f"\nB4 runs {app.config_file.name} once before it loads {launch.env_file.name}. "
                "Let the config do without the variable then, or export it."
            )
        return AppError(said)

    async def _read_env(self, file: Path) -> dict[str, str]:
        self._watch(file)
        await learn_secrets(self._reporter.secrets, self._options.app, file)
        return await asyncio.to_thread(read_node_env, file)

    def _on_change(self, files: set[Path]) -> None:
        if self._serving and self._serving.running and self._ownership.reload_file not in files:
            self._changed |= files
            self._unreviewed |= files
            self._wake.set()
        else:
            super()._on_change(files)


def _awaits_restart(launch: _Launch) -> bool:
    return launch.saved_at_ns > launch.output.load_began_ns


def _read_once(description: AppDescription | None) -> tuple[Path, object] | None:
    """The settings that `b4 dev` reads only as it starts."""
    if description is None:
        return None
    return description.env_file, description.config.get("appDir") or "src/app"


def _saved_at(files: set[Path]) -> int:
    """The time of the latest save. For a file that is gone, its folder tells."""
    times = []
    for file in files:
        for path in (file, *file.parents):
            with suppress(OSError):
                times.append(path.stat().st_ctime_ns)
                break
    return min(max(times), time.time_ns())
