"""Running an app's commands through its backend, confined or not, as its `shell` key says."""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import threading
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from b4tui.core.config import Config, ConfigError
from b4tui.core.errors import B4Error
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.permissions.path_comparison import is_within, real_path
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rules import Mode
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.loading.config_file import config_fault
from b4tui.runtime.tools.tool import call_app
from b4tui.sdk.backends import ExecBackend, LocalExec
from b4tui.sdk.backends.boundary.probe import engine_fault
from b4tui.sdk.backends.boundary.reach import Boundary, outermost, passes_through, standard_reads
from b4tui.sdk.backends.environment import copy_git_identity, make_private_folder
from b4tui.sdk.backends.jobs import Jobs
from b4tui.sdk.backends.shell import CommandScope, current_scope, ending_jobs, is_local_exec

_ASK_FOR_UNCONFINED = (
    "If it needs more, call runBash again with `unconfined: true`, which the user must approve."
)
_OPT_OUT = "set shell.confine to False to let bash rules admit commands that are not confined."

_run_jobs: ContextVar[Jobs | None] = ContextVar("run_jobs", default=None)
_shown_confined: ContextVar[bool] = ContextVar("shown_confined", default=False)
# Python's audit events for each of its ways to start a process.
_PROCESS_STARTS = frozenset(
    ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty")
)


class CommandRunner:
    def __init__(self, config: Config, protected: ProtectedPaths, mode: Mode) -> None:
        """Check the `shell` key, which blocks. Raises `AppError` if it cannot be served."""
        backend = config.backends.exec
        self._backend: ExecBackend = LocalExec() if backend is None else backend
        self._app = protected.app
        self._secret = tuple(real_path(place.path) for place in protected.places(writing=False))
        self._shell = config.shell
        self._private: TemporaryDirectory[str] | None = None
        self._making_private = threading.Lock()
        self.closed_ports: tuple[int, ...] = ()
        """What no confined command may reach: the runtime's port, where it could answer its own
        prompts, and the debug port, where it could run anything."""
        try:
            self._confines = _confinement(config, protected, mode)
        except ConfigError as error:
            raise config_fault(self._app, error) from error
        self.confinement = self._confines
        if self.confinement.sandbox:
            return
        if self._confines.state != "off" and not _reaches_local_exec(self._backend):
            self.confinement = Confinement("off", "backends.exec runs commands in its own way.")
        if self.confinement.state == "on" and type(self._backend) is not LocalExec:
            _watch_for_own_processes()
        rules = config.permissions.allow
        if (
            self.confinement.state == "unavailable"
            and mode == "non-interactive"
            and (rules.get("bash") or rules.get("exactBash"))
        ):
            problem = (
                f"no bash rule can admit a command, and nobody is asked. {self.confinement.reason}"
            )
            raise config_fault(self._app, ConfigError(("shell", "confine"), problem))

    async def run(self, command: str, *, unconfined: bool = False) -> JsonObject:
        """Run a command that the gates have admitted. The result is what the model gets."""
        if (jobs := _run_jobs.get()) is None:
            async with self.jobs():
                return await self.run(command, unconfined=unconfined)
        confined = self._confines.state == "on" and not unconfined
        boundary = await asyncio.to_thread(self._boundary) if confined else None
        advice = _ASK_FOR_UNCONFINED if self.confinement.state == "on" else ""
        untrusted = [Path(path) for path in self._confines.write]
        token = current_scope.set(CommandScope(jobs, boundary, untrusted, self._shell.env, advice))
        promise = _shown_confined.set(confined and self.confinement.state == "on")
        try:
            result = await call_app(
                partial(self._backend.run_command, command, self._app.workspace)
            )
        finally:
            _shown_confined.reset(promise)
            current_scope.reset(token)
        return {"stdout": result.stdout, "stderr": result.stderr, "exitCode": result.exit_code}

    @asynccontextmanager
    async def jobs(self) -> AsyncIterator[None]:
        """The span of a run. What its commands leave in the background ends with it."""
        async with ending_jobs() as jobs:
            token = _run_jobs.set(jobs)
            try:
                yield
            finally:
                _run_jobs.reset(token)

    def _boundary(self) -> Boundary:
        """The commands' private folder, made for the first and removed when the runtime exits."""
        granted = self._confines
        read, write = (tuple(map(Path, paths)) for paths in (granted.read, granted.write))
        with self._making_private:
            if self._private is None or not Path(self._private.name).is_dir():
                self._private = make_private_folder(write)
                # Its own finalizer would warn, and so fail a test that makes warnings errors.
                weakref.finalize(self, self._private.cleanup)
                copy_git_identity(self._app.root, Path(self._private.name), write)
        private = real_path(Path(self._private.name))
        return Boundary(
            read, write, private, granted.network, self.closed_ports, hidden=self._secret
        )


def _confinement(config: Config, protected: ProtectedPaths, mode: Mode) -> Confinement:
    """The confinement of a command that reaches `LocalExec`."""
    app, shell = protected.app, config.shell
    if sandbox := config.sandbox:
        has_network = sandbox.network is not None and sandbox.network.mode == "allow"
        return Confinement("on", network=has_network, sandbox=sandbox.provider.name)
    if not shell.confine:
        return Confinement("off", "shell.confine is False.")
    if mode == "bypass":
        return Confinement("off", "The mode is bypass.")
    workspace = real_path(app.workspace)
    named = [workspace, *(real_path(_place(app.root, name)) for name in shell.write)]
    write = outermost([workspace, *_granted("write", shell.write, named, protected)])
    extra = _granted("read", shell.read, write, protected)
    if found := protected.overlapping(workspace, writing=True):
        where = os.path.relpath(found.path, app.root)
        return _unavailable(f"the workspace overlaps {found.label} ({where})", "Separate them")
    if fault := engine_fault(shell.network):
        return _unavailable(fault, "Run on a system where the boundary holds")
    secret = [place.path for place in protected.places(writing=False)]
    read = outermost([*write, *extra, *standard_reads(write, [app.root, *secret])])
    return Confinement("on", "", tuple(map(str, read)), tuple(map(str, write)), shell.network)


def _unavailable(cause: str, remedy: str) -> Confinement:
    return Confinement(
        "unavailable", f"Commands cannot be confined: {cause}. {remedy}, or {_OPT_OUT}"
    )


def _place(root: Path, name: str) -> Path:
    return root / os.path.expanduser(name)  # noqa: PTH111 - this one keeps an unknown ~name.


def _granted(
    key: str, names: list[str], write: list[Path], protected: ProtectedPaths
) -> list[Path]:
    """The real paths of `shell.read` or `shell.write`."""
    paths = []
    for name in names:
        place = _place(protected.app.root, name)
        path = real_path(place)
        if passes_through(place, write) and not any(path.parent.is_relative_to(w) for w in write):
            problem = f"goes through a link that a command can change. Name {path} itself."
        elif found := protected.overlapping(path, writing=key == "write"):
            problem = f"would open {found.label} ({found.path}) to commands. Name less than that."
        elif is_within(Path.home(), path):
            problem = "holds the home folder, with its keys. Name the folders in it that you need."
        elif path.parts[:2] in (("/", "proc"), ("/", "dev")):
            problem = "would open other processes or the terminal to commands. Remove it."
        else:
            paths.append(path)
            continue
        raise ConfigError(("shell", key), f'"{name}" {problem}')
    return paths


def _reaches_local_exec(backend: object) -> bool:
    """Whether it is a `LocalExec` whose every override of `run_command` calls on another."""
    for kind in type(backend).__mro__:
        if kind is LocalExec:
            return True
        if (override := vars(kind).get("run_command")) is not None:
            code = getattr(inspect.unwrap(override), "__code__", None)
            if code is None or "run_command" not in code.co_names:
                break
    return False


@cache
def _watch_for_own_processes() -> None:
    """Refuse a process that a subclass starts without `super()`, if it was shown as confined."""

    def refuse(event: str, _: object) -> None:
        if event in _PROCESS_STARTS and _shown_confined.get() and not is_local_exec.get():
            raise B4Error(
                "backends.exec tried to start a process of its own for a command that was admitted "
                "as confined. Start it with super().run_command, or set shell.confine to False."
            )

    sys.addaudithook(refuse)
