"""Owning a Python app's runtime: every save gets a new process, once the runs have ended."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from b4tui.core.app.description import AppDescription
from b4tui.core.models.providers import split_model
from b4tui.supervisor.process.child import Child
from b4tui.supervisor.process.waiting import unless
from b4tui.supervisor.python.app_venv import AppVenv
from b4tui.supervisor.python.child_command import load, next_step
from b4tui.supervisor.python.launcher import Launcher
from b4tui.supervisor.reporting.env_secrets import fit_to_show, learn_secrets
from b4tui.supervisor.restart_loop import Owner

# A runtime that does not answer within this time is busy with something that blocks its loop.
_ANSWER_S = 0.5


class PythonOwner(Owner):
    """The owner of a Python runtime."""

    @cached_property
    def _launcher(self) -> Launcher:
        options = self._options
        return Launcher(options.app, self._reporter.output, self._lock, reloads=options.watch)

    def _needs(self) -> set[str]:
        """The libraries to import ahead. OpenAI's client is the guess before the first load."""
        description = self._reporter.description
        needs = {split_model(model)[0] for model in (description.models if description else ())}
        if self._options.watch:
            needs.add("openai")
        if self._options.app.traits.lists_graphs:
            needs.add("graphs")
        return needs

    async def _warm_up(self) -> None:
        await self._launcher.warm_up(self._needs())

    async def _run_process(self) -> None:
        child = self._serving = await self._launcher.launch(self._needs())
        description = await unless(self._reload, self._load(child, await self._begin()))
        if description is None:  # Another save came first.
            return
        self._loads += 1
        if self._loads == 1 and (note := await asyncio.to_thread(self._note_on_venv)):
            self._reporter.note(note)
        await self._watch_outside(description.sources, self._read_at_ns)
        secrets = self._reporter.secrets
        self._reporter.set_description(await fit_to_show(description, self._options.app, secrets))
        await self._serve(child)

    async def _close(self) -> None:
        try:
            await self._stop()
        finally:
            await self._launcher.close()

    async def _load(self, child: Child, port: int) -> AppDescription:
        """Return once the app is served. Raises `AppError` or `ExitedError`."""
        options = self._options
        request = {
            "port": port,
            "allow_other_users": options.allow_other_users,
            "debug_port": self._debug_port,
        }
        description = await load(child, options.app, options.env_file, self._on_env_file, **request)
        await next_step(child)
        return description

    async def _serve(self, child: Child) -> None:
        self._report("ready")
        if self._options.watch:
            await self._warm_up()
        if exit_error := await unless(self._reload, child.wait()):
            raise exit_error
        if not self._cut_runs.is_set():
            await unless(self._cut_runs, self._drain(child))

    async def _drain(self, child: Child) -> None:
        """Return once no run is left and no new one can start. Raises `ExitedError`."""
        await child.send({"request": "drain"})
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_S):
                if (await child.receive())["event"] == "stopping":
                    return
        self._report("ready", waiting=True)
        while (await child.receive())["event"] != "stopping":
            pass

    def _note_on_venv(self) -> str:
        venv = AppVenv.of(self._options.app)
        return venv.overridden() if venv else ""

    async def _on_env_file(self, file: Path) -> None:
        self._watch(file)
        await learn_secrets(self._reporter.secrets, self._options.app, file)
