"""`backends.exec`, and its default: bash on this machine, within bounds of time and output."""

from __future__ import annotations

import asyncio
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import Protocol

from b4tui.core.errors import B4Error
from b4tui.core.jsontext import JsonObject, dump_json
from b4tui.core.secrets import secret_values

TIMEOUT_S = 30
MAX_OUTPUT_BYTES = 256 * 1024

# Provider credentials that are not named like a secret.
_OTHER_CREDENTIALS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID")
_STREAMS = {1: "stdout", 2: "stderr"}


@dataclass(frozen=True)
class CommandResult:
    stdout: str
    stderr: str
    exit_code: int


class ExecBackend(Protocol):
    async def run_command(self, command: str, cwd: Path) -> CommandResult:
        """Run a line with bash, which is how rules read it. It is cancelled with its run."""


class _Capture(asyncio.SubprocessProtocol):
    """Keeps the start of each stream, and drains the rest so that the command can finish."""

    def __init__(self) -> None:
        self.finished = asyncio.Event()
        self._kept = {fd: bytearray() for fd in _STREAMS}
        self._total = dict.fromkeys(_STREAMS, 0)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept[fd] += data[: MAX_OUTPUT_BYTES - len(self._kept[fd])]
        self._total[fd] += len(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()

    def output(self) -> JsonObject:
        return {name: self._text(fd) for fd, name in _STREAMS.items()}

    def _text(self, fd: int) -> str:
        dropped = self._total[fd] - len(self._kept[fd])
        note = f"\n[{dropped:,} more bytes were dropped]" if dropped else ""
        return self._kept[fd].decode(errors="replace") + note


class LocalExec:
    async def run_command(self, command: str, cwd: Path) -> CommandResult:
        # Its own group can be killed whole. In our session, the supervisor can find its strays.
        transport, capture = await asyncio.get_running_loop().subprocess_exec(
            _Capture,
            *("bash", "-c", "--", command),
            stdin=DEVNULL,
            cwd=cwd,
            env=_environment_without_secrets(),
            process_group=0,
        )
        try:
            async with asyncio.timeout(TIMEOUT_S):
                await capture.finished.wait()
        except TimeoutError:
            raise B4Error(
                f"The command was killed after {TIMEOUT_S} s. "
                f"Its output: {dump_json(capture.output())}"
            ) from None
        finally:
            if not capture.finished.is_set():
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(transport.get_pid(), signal.SIGKILL)
            transport.close()
        code = transport.get_returncode() or 0
        return CommandResult(**capture.output(), exit_code=code if code >= 0 else 128 - code)


def _environment_without_secrets() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _OTHER_CREDENTIALS and not secret_values({name: value})
    }
