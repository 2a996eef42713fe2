"""Running one command of a Node app's own CLI, to read what it says."""

from __future__ import annotations

import asyncio
import os
from dataclasses import dataclass

from b4tui.core.app.folder import App
from b4tui.supervisor.node.toolchain import ToolchainError, find_b4
from b4tui.supervisor.process.child import Child, ChildCommand

TIME_LIMIT_S = 120


@dataclass(frozen=True)
class CliOutput:
    code: int
    stdout: list[str]
    stderr: list[str]


async def ask_b4(app: App, *arguments: str, time_limit_s: float | None = TIME_LIMIT_S) -> CliOutput:
    """Run the app's `b4`. Raises `ToolchainError` if it cannot run, or does not end."""
    b4 = await asyncio.to_thread(find_b4, app)
    # The user did not ask for this command, so it must not report their usage.
    environment = {**os.environ, "B4_TELEMETRY_DISABLED": "1"}
    lines: dict[str, list[str]] = {"stdout": [], "stderr": []}
    command = ChildCommand([str(b4), *arguments], app.root, environment)
    child = Child(command, lambda source, text: lines[source].append(text))
    try:
        async with asyncio.timeout(time_limit_s):
            return CliOutput((await child.wait()).code, **lines)
    except TimeoutError:
        raise ToolchainError(f"`b4 {arguments[0]}` did not end in {time_limit_s} s.") from None
    finally:
        await child.stop()
