"""Running a shell command, within bounds of time and output."""

from __future__ import annotations

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

from b4tui.core.jsontext import JsonObject, dump_json
from b4tui.core.secrets import secret_values
from b4tui.runtime.tools.tool import ToolError

TIMEOUT_S = 30
MAX_OUTPUT_BYTES = 256 * 1024

# Provider credentials that are not named like a secret.
_OTHER_CREDENTIALS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID")
_STREAMS = {1: "stdout", 2: "stderr"}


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


async def run_bash(command: str, folder: Path) -> JsonObject:
    # Its own group can be killed whole. Staying in our session lets the supervisor find strays.
    transport, capture = await asyncio.get_running_loop().subprocess_exec(
        _Capture,
        *("bash", "-c", "--", command),
        stdin=DEVNULL,
        cwd=folder,
        env=_environment_without_secrets(),
        process_group=0,
    )
    try:
        await asyncio.wait_for(capture.finished.wait(), TIMEOUT_S)
    except TimeoutError:
        raise ToolError(
            f"The command was killed after {TIMEOUT_S} s. Its output: {dump_json(capture.output())}"
        ) from None
    finally:
        if not capture.finished.is_set():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
        transport.close()
    code = transport.get_returncode() or 0
    return {**capture.output(), "exitCode": code if code >= 0 else 128 - code}


def _environment_without_secrets() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _OTHER_CREDENTIALS and not secret_values({name: value})
    }
