"""The host's processes behind a sandbox: one for each command, and those that hold it open."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from b4tui.core.errors import B4Error
from b4tui.sdk.backends import CommandResult
from b4tui.sdk.backends.shell import BoundedOutput
from b4tui.sdk.sandbox.provider import TIMED_OUT, WORKSPACE, SandboxPolicy, SandboxUnavailableError

START_TIMEOUT_S = 60
STOP_TIMEOUT_S = 5
MAX_COMMAND_BYTES = 120_000
"""Linux takes no argument over 128 KiB."""
VARIABLES_FILE = "/run/b4tui/variables"
"""Where a sandbox finds `sandbox.env`. On a command line, any user of the host could read it."""
INTERACTIVE_BASH = "bash --noprofile --norc -i"
"""The home folder is the workspace, so its start-up files are whatever the agent wrote."""
SHELL_VARIABLES = f". {VARIABLES_FILE}; export HISTFILE= INPUTRC=/etc/inputrc"
"""For the same reason, the user's shell keeps no history there, and takes no key bindings."""

_STARTED = "b4tui:started\n"
# The mark comes from a subshell, and so also shows that there is room for one more process.
_RUN_COMMAND = (
    f'bash=$(command -v bash && echo {_STARTED.strip()} >&2) && cd "$1" && . {VARIABLES_FILE} '
    '&& exec "$bash" -c -- "$2" bash'
)
_LAST_OUTPUT_S = 1.0
_TUN_DEVICE = "/dev/net/tun"

_T = TypeVar("_T")


class NotStartedError(SandboxUnavailableError):
    """No part of a command ran, so it is safe to try again."""


class NoTunDeviceError(SandboxUnavailableError):
    """Without root, a sandbox's traffic goes through a device that some systems keep closed."""

    def __init__(self) -> None:
        super().__init__(
            f"its network needs {_TUN_DEVICE}, which is missing or closed to this user. Ask for "
            "access to that device, or remove sandbox.network"
        )


def command_argv(command: str, cwd: Path) -> list[str]:
    """What a sandbox runs for one command."""
    if "\0" in command:
        raise B4Error("A command cannot hold a NUL character.")
    if len(os.fsencode(command)) > MAX_COMMAND_BYTES:
        raise B4Error(f"A command can be {MAX_COMMAND_BYTES:,} bytes long. Put it in a file.")
    return ["/bin/sh", "-c", _RUN_COMMAND, "sh", str(WORKSPACE / cwd), command]


def with_note(result: CommandResult, note: str) -> CommandResult:
    gap = "" if result.stderr[-1:] in "\n" else "\n"
    return replace(result, stderr=f"{result.stderr}{gap}[{note}]\n")


class SandboxProcess:
    """A process of the host that runs something inside, with its output kept within bounds."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        stdin: int = DEVNULL,
        inherit: bool = True,
        cwd: Path | None = None,
    ) -> None:
        self.popen = _spawn(argv, stdin, PIPE, cwd, env=None if inherit else {})
        # Another user cannot open /dev/stdout and /dev/stderr unless these pipes let it.
        for pipe in filter(None, (self.popen.stdout, self.popen.stderr)):
            with suppress(OSError):
                os.fchmod(pipe.fileno(), 0o666)
        self._stdout = BoundedOutput(self.popen.stdout)
        self._stderr = BoundedOutput(self.popen.stderr)

    async def exits_within(self, seconds: float) -> bool:
        return await _exits_within(self.popen, seconds)

    async def kill(self) -> None:
        """Kill its whole group, and wait until the last holder of its output has gone."""
        if not (self.popen.returncode is not None and self._stdout.closed.done()):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            await _in_own_thread(self.popen.wait)
            await asyncio.wait([self._stdout.closed], timeout=_LAST_OUTPUT_S)

    async def output(self) -> CommandResult:
        """Its output and exit code, once it has exited."""
        await asyncio.wait([self._stdout.closed, self._stderr.closed], timeout=_LAST_OUTPUT_S)
        code = self.popen.returncode
        code = code if code >= 0 else 128 - code
        return CommandResult(self._stdout.take(), self._stderr.take(), code)

    async def command_result(self, policy: SandboxPolicy, *, in_time: bool) -> CommandResult:
        """The outcome of `command_argv`. A sandbox's own fault never passes for the command's."""
        result = await self.output()
        before, started, stderr = result.stderr.partition(_STARTED)
        if not in_time:
            note = f"The command was killed at its time limit of {policy.timeout_ms / 1000:g} s."
            return with_note(CommandResult(result.stdout, stderr, TIMED_OUT), note)
        # A kill can come between the mark and its delivery, so that command may have run.
        if not started and result.exit_code != 128 + signal.SIGKILL:
            raise NotStartedError(before.strip() or f"it ended with code {result.exit_code}")
        return CommandResult(result.stdout, stderr, result.exit_code)


class HeldProcess:
    """A process that prints a line when it is ready, and lives until its input closes.

    The kernel closes that pipe when the runtime dies, so even a kill leaves nothing running.
    """

    def __init__(self, argv: Sequence[str], *, cwd: Path | None = None) -> None:
        self._errors = TemporaryFile()  # noqa: SIM115 - closed by `stop`
        try:
            self.popen = _spawn(argv, PIPE, self._errors.fileno(), cwd)
        except SandboxUnavailableError:
            self._errors.close()
            raise

    @property
    def is_running(self) -> bool:
        return self.popen.poll() is None

    async def ready(self) -> str:
        """What it printed. If it ended instead, raises with its error output."""
        assert self.popen.stdout is not None
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                said = await _in_own_thread(partial(os.read, self.popen.stdout.fileno(), 4096))
        except TimeoutError:
            raise SandboxUnavailableError(f"it did not start in {START_TIMEOUT_S} s") from None
        if not said:
            await _exits_within(self.popen, STOP_TIMEOUT_S)
            errors = os.pread(self._errors.fileno(), 4096, 0).decode(errors="replace").strip()
            if _TUN_DEVICE in errors:
                raise NoTunDeviceError
            raise SandboxUnavailableError(errors or f"it ended with code {self.popen.returncode}")
        return said.decode(errors="replace")

    async def stop(self) -> bool:
        """End it. False if it failed or had to be killed, and so may have left something."""
        assert self.popen.stdin is not None
        assert self.popen.stdout is not None
        self.popen.stdin.close()
        if not await _exits_within(self.popen, STOP_TIMEOUT_S):
            self.popen.kill()
            await _exits_within(self.popen, STOP_TIMEOUT_S)
        self.popen.stdout.close()
        self._errors.close()
        return self.popen.returncode == 0


def _spawn(
    argv: Sequence[str],
    stdin: int,
    stderr: int,
    cwd: Path | None,
    env: dict[str, str] | None = None,
) -> Popen[bytes]:
    try:
        return Popen(
            argv, stdin=stdin, stdout=PIPE, stderr=stderr, cwd=cwd, env=env, start_new_session=True
        )
    except OSError as error:
        raise SandboxUnavailableError(f"cannot run {argv[0]}: {error.strerror}") from error


async def _exits_within(process: Popen[bytes], seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await _in_own_thread(process.wait)
    return process.returncode is not None


async def _in_own_thread(wait: Callable[[], _T]) -> _T:
    """Long waits must not use up the threads that the runtime shares."""
    return await to_thread.run_sync(wait, abandon_on_cancel=True, limiter=CapacityLimiter(1))
