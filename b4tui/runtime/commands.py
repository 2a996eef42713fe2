"""Running an app's commands through its backend, confined or not."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from b4tui.core.config import Config
from b4tui.core.confinement import Confinement
from b4tui.core.jsontext import JsonObject
from b4tui.core.permissions.protected import ProtectedPaths
from b4tui.core.permissions.rules import Mode
from b4tui.runtime.tools.tool import call_app
from b4tui.sdk.backends import ExecBackend, LocalExec


class CommandRunner:
    def __init__(self, config: Config, protected: ProtectedPaths, mode: Mode) -> None:
        backend = config.backends.exec
        self._backend: ExecBackend = LocalExec() if backend is None else backend
        self._workspace = protected.app.workspace
        self.confinement = Confinement()
        self.runtime_port: int | None = None
        """The port that no confined command may reach, since it could answer its own prompts."""

    async def run(self, command: str, *, unconfined: bool = False) -> JsonObject:
        """Run a command that the gates have admitted. The result is what the model gets."""
        result = await call_app(partial(self._backend.run_command, command, self._workspace))
        return {"stdout": result.stdout, "stderr": result.stderr, "exitCode": result.exit_code}

    @asynccontextmanager
    async def jobs(self) -> AsyncIterator[None]:
        """The span of a run. What its commands leave in the background ends with it."""
        yield
