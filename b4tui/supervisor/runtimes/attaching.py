"""Following the `b4 dev` that the user started, since a second one would share its stores."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from b4tui.core.app.folder import App, app_at_or_above
from b4tui.core.env.env_file import env_path
from b4tui.core.errors import AppError, B4Error
from b4tui.core.text.secrets import secret_values
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.node.node_commands import expected_env_file
from b4tui.supervisor.process.ports import is_healthy
from b4tui.supervisor.process.waiting import unless
from b4tui.supervisor.reporting.env_secrets import fit_to_show
from b4tui.supervisor.runtimes.node_owner import NodeOwner

POLL_S = 0.25
SEARCH_S = 1.0
# Its output goes to the user's terminal, so only time tells that a restart has failed.
RESTART_S = 15.0
_CHILD_COMMAND = "__dev-child"


class AttachingOwner(NodeOwner):
    """An owner that follows the user's `b4 dev`, never signalling it, or else starts one."""

    async def _run_process(self) -> None:
        dev = await asyncio.to_thread(find_running_dev, self._options.app)
        if dev is None:
            await super()._run_process()
            return
        self._attached = True
        try:
            while dev is not None:
                await self._follow_dev(dev)
                dev = await self._await_return(dev)
        finally:
            self._attached, self._port = False, None

    async def _follow_dev(self, dev: RunningDev) -> None:
        """Report the state of the user's `b4 dev` until it ends."""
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
        """Report `b4 dev` ready and return its child, if it has one that answers."""
        child = await asyncio.to_thread(dev.child)
        if child is None or not await asyncio.to_thread(is_healthy, child.port):
            return None
        app, secrets = self._options.app, self._reporter.secrets
        env_file = await asyncio.to_thread(expected_env_file, app, dev.env_file)
        unmet = self._options.unmet_by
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
                await fit_to_show(description, app, secrets, child.environment)
            )
            await self._watch_outside(description.sources, int(child.started_s * 1e9))
        self._port = child.port
        self._report_loaded(child.started_s)
        return child

    async def _why_down(self, dev: RunningDev) -> str:
        try:
            await describe_app(self._options.app, dev.env_file, secrets=self._reporter.secrets)
        except AppError as error:
            return str(error)
        return f"The app's own `b4 dev` (process {dev.process.pid}) is not serving. See its output."

    async def _pass_on_reload(self) -> None:
        """Pass on a request to reload by touching the config, which makes B4 restart."""
        if self._reload.is_set():
            self._reload.clear()
            self._cut_runs.clear()
            try:
                await asyncio.to_thread(self._options.app.config_file.touch)
            except OSError as error:
                self._reporter.note(f"Cannot have b4 dev restart: {error}")

    async def _await_return(self, ended: RunningDev) -> RunningDev | None:
        """Wait for the user's next `b4 dev`. None if they ask for ours to be started instead."""
        self._report(
            "crashed",
            f"The app's own `b4 dev` (process {ended.process.pid}) has ended. "
            "Start it again, and b4tui attaches to it.",
        )
        return await unless(self._cut_runs, self._search())

    async def _search(self) -> RunningDev:
        while True:
            with suppress(B4Error):  # Its child is on its way out.
                if dev := await asyncio.to_thread(find_running_dev, self._options.app):
                    return dev
            await asyncio.sleep(SEARCH_S)

    def _on_change(self, files: set[Path]) -> None:
        root = self._options.app.root
        seen_by_b4 = all(file.is_relative_to(root) for file in files)
        if self._attached and seen_by_b4 and self._ownership.reload_file not in files:
            self._changed |= files
        else:
            super()._on_change(files)


@dataclass(frozen=True)
class DevChild:
    """The child of `b4 dev` that serves. B4 replaces it at each save."""

    process: psutil.Process
    port: int
    started_s: float
    environment: dict[str, str]


@dataclass(frozen=True)
class RunningDev:
    """A `b4 dev` that the user started."""

    process: psutil.Process
    env_file: Path | None
    """The file that its `--env-file` names."""

    def child(self) -> DevChild | None:
        with suppress(psutil.Error):
            for process in self.process.children():
                words = process.cmdline()
                if _CHILD_COMMAND in words and (port := _option(words, "--port")).isdecimal():
                    return DevChild(process, int(port), process.create_time(), process.environ())
        return None


def find_running_dev(app: App) -> RunningDev | None:
    """The app's `b4 dev`. An orphaned child serves old code, so it raises `B4Error`. Blocks."""
    orphan = None
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, B4Error):
            if process.uids().real != os.getuid():
                continue
            words = process.cmdline()
            if _is_dev(words) and app_at_or_above(Path(process.cwd())) == app:
                env_file = _option(words, "--env-file")
                return RunningDev(process, env_path(app, env_file) if env_file else None)
            if _CHILD_COMMAND in words and Path(_option(words, "--app-root")) == app.root:
                orphan = process
    if orphan is not None:
        raise B4Error(
            f"Process {orphan.pid} still serves this app for a `b4 dev` that has gone, and will "
            f"never reload. End it with `kill {orphan.pid}`."
        )
    return None


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_dev(words: Sequence[str]) -> bool:
    """Whether a command is `node …/.bin/b4 dev` (npm) or `node …/bin/b4.js dev` (pnpm)."""
    if "dev" not in words[2:] or not Path(words[0]).name.startswith("node"):
        return False
    script = Path(words[words.index("dev", 2) - 1])
    return script.stem == "b4" or script.match("cli/dist/index.js")


def _option(words: Sequence[str], name: str) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == name:
            return following
        if word.startswith(f"{name}="):
            return word.partition("=")[2]
    return ""
