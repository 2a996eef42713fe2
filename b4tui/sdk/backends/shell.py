"""`backends.exec`, and its default: bash on this machine, confined, in bounded time and output."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from anyio import CapacityLimiter, to_thread

from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.secrets import environment_secrets
from b4tui.sdk.backends.boundary.engine import start_process
from b4tui.sdk.backends.boundary.probe import engine_fault
from b4tui.sdk.backends.boundary.reach import Boundary, standard_reads
from b4tui.sdk.backends.environment import command_variables, find_program, make_private_folder
from b4tui.sdk.backends.jobs import Job, Jobs, end_jobs

TIMEOUT_S = 30
MAX_OUTPUT_BYTES = 256 * 1024
# After bash has exited, how long a process such as the `tee` of `> >(tee log)` has to finish.
LAST_OUTPUT_S = 0.05

_LARGEST_PIPE = 1024 * 1024
# The kernel does not tell us when it refuses a file, so only the command's own words can.
_REFUSAL = re.compile(
    r"permission denied|operation not permitted|\bEACCES\b|\bEPERM\b|invalid cross-device link"
    r"|could not resolve host|failure in name resolution|nodename nor servname",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CommandResult:
    stdout: str
    stderr: str
    exit_code: int


class ExecBackend(Protocol):
    async def run_command(self, command: str, cwd: Path) -> CommandResult:
        """Run a line with bash, which is how rules read it. It is cancelled with its run."""


@dataclass(frozen=True)
class CommandScope:
    """How `LocalExec` is to run a command. It travels beside the call, past any subclass."""

    jobs: Jobs
    boundary: Boundary | None
    untrusted: Collection[Path]
    """Where confined commands can write, and so no place to look for bash, even unconfined."""
    env: Collection[str] | Mapping[str, str] = ()
    advice: str = ""
    """What to tell a command's caller to do when the boundary has stopped it."""


current_scope: ContextVar[CommandScope | None] = ContextVar("command_scope", default=None)
is_local_exec: ContextVar[bool] = ContextVar("is_local_exec", default=False)
"""True while `LocalExec` itself starts a process, as against a subclass."""


class LocalExec:
    """Bash on this machine. Called outside `runBash`, it confines a command to `cwd`."""

    async def run_command(self, command: str, cwd: Path) -> CommandResult:
        if (scope := current_scope.get()) is not None:
            return await _run(command, cwd, scope)
        folder = await asyncio.to_thread(Path(cwd).resolve)
        with make_private_folder([folder]) as private:
            boundary = await asyncio.to_thread(_boundary_around, folder, Path(private))
            async with ending_jobs() as jobs:
                return await _run(command, cwd, CommandScope(jobs, boundary, boundary.write))


@asynccontextmanager
async def ending_jobs() -> AsyncIterator[Jobs]:
    """New jobs, whose leftover processes are killed at the end of the block."""
    jobs = Jobs()
    try:
        yield jobs
    finally:
        await _end(jobs.jobs)


async def _end(jobs: list[Job]) -> None:
    if jobs:  # Shielded, so that a second cancel does not spare them.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, end_jobs, jobs))


def _boundary_around(folder: Path, private: Path) -> Boundary:
    if fault := engine_fault(False):
        raise B4Error(f"LocalExec cannot confine the command: {fault}.")
    write = (folder,)
    return Boundary(tuple(standard_reads(write)), write, private.resolve())


async def _run(command: str, cwd: Path, scope: CommandScope) -> CommandResult:
    boundary = scope.boundary
    bash = find_program("bash", scope.untrusted)
    if bash is None:
        raise B4Error("There is no bash on PATH. Install it, or add its folder to PATH.")
    variables = command_variables(scope.env, boundary.private if boundary else None)
    job = scope.jobs.add(confined=boundary is not None)
    # Nothing is awaited between the start and the `try`, so a cancel cannot fall between them.
    starting = copy_context()
    starting.run(is_local_exec.set, True)
    arguments = [bash, "-c", "--", command, "bash"]
    process = starting.run(start_process, arguments, cwd, variables, boundary, job)
    stdout, stderr = BoundedOutput(process.stdout), BoundedOutput(process.stderr)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            own_thread = CapacityLimiter(1)
            code = await to_thread.run_sync(
                process.wait, abandon_on_cancel=True, limiter=own_thread
            )
        await asyncio.wait([stdout.closed, stderr.closed], timeout=LAST_OUTPUT_S)
    except TimeoutError:
        await _end([job])
        output = dump_json({"stdout": stdout.take(), "stderr": stderr.take()})
        raise B4Error(f"The command was killed after {TIMEOUT_S} s. Its output: {output}") from None
    except asyncio.CancelledError:
        await _end([job])
        raise
    out, err = stdout.take(), stderr.take()
    refused = _REFUSAL.search(err) or (code and (job.was_refused or _REFUSAL.search(out)))
    if boundary is not None and refused:
        err += _boundary_note(boundary, scope.advice, on_new_line=err[-1:] not in "\n")
    return CommandResult(out, err, code if code >= 0 else 128 - code)


def _boundary_note(boundary: Boundary, advice: str, *, on_new_line: bool) -> str:
    network = "" if boundary.network else ", and has no network"
    note = (
        "This command ran confined, and the boundary probably stopped it. It can write only in "
        f"{', '.join(map(str, boundary.write))} and $TMPDIR, can read little else besides the "
        f"system{network}. {advice}"
    )
    return "\n" * on_new_line + f"[{note.strip()}]\n"


class BoundedOutput:
    """Keeps the start of a stream, and drains the rest for as long as any process writes to it."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        assert pipe is not None
        self._pipe = pipe
        self._kept = bytearray()
        self._total = 0
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(pipe.fileno(), False)
        self._loop.add_reader(pipe, self._read)

    def take(self) -> str:
        """All that was written so far. Text that is cut does not end with the start of a secret."""
        if not self.closed.done():
            self._read()
        dropped = self._total - len(self._kept)
        text = self._kept.decode(errors="replace")
        if not dropped:
            return text
        text, unfinished = environment_secrets().split_unfinished(text.removesuffix("\ufffd"))
        return f"{text}\n[{dropped + len(unfinished.encode()):,} more bytes were dropped]"

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._pipe.fileno(), _LARGEST_PIPE)
            self._kept += data[: MAX_OUTPUT_BYTES - len(self._kept)]
            self._total += len(data)
            if not data:
                self._loop.remove_reader(self._pipe)
                self._pipe.close()
                self.closed.set_result(None)
