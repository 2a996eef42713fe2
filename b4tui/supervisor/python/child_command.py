"""The command of a Python child, and having a child load an app."""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.errors import AppError
from b4tui.core.text.json_text import JsonObject
from b4tui.supervisor.process.child import Child, ChildCommand
from b4tui.supervisor.python.app_venv import AppVenv, import_advice

LOAD_TIME_LIMIT_S = 60.0
# The child keeps the limit itself and names the line, unless it is stuck in native code.
_BACKSTOP_S = 5.0
_VENV_ENTRY = Path(__file__).with_name("venv_entry.py")

OnEnvFile = Callable[[Path], Awaitable[None]]


def python_command(app: App, module: str) -> ChildCommand:
    """Run one of our modules with the packages of the app's `.venv`. Reads the disk."""
    venv = AppVenv.of(app)
    python = str(venv.python) if venv and venv.has_runtime else sys.executable
    program = [str(_VENV_ENTRY), str(venv.packages), module] if venv else ["-m", module]
    # -P, and a path without the app's root, keep its `json.py` from standing in for the real one.
    search_path = [
        Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(":") if entry
    ]
    environment = {
        **os.environ,
        "PYTHONPATH": ":".join(str(entry) for entry in search_path if entry != app.root),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
    }
    options = ["-P", "-u", "-X", "faulthandler", "-X", "utf8"]
    return ChildCommand([python, *options, *program], app.root, environment)


async def load(
    child: Child, app: App, env_file: Path | None, on_env_file: OnEnvFile, **request: object
) -> AppDescription:
    """Have a child load the app. Raises `AppError` or `ExitedError`."""
    began_ns = time.time_ns()
    await child.send(
        {
            "root": str(app.root),
            "kind": app.kind,
            "env_file": env_file and str(env_file),
            "time_limit": LOAD_TIME_LIMIT_S,
            **request,
        }
    )
    try:
        while (message := await next_step(child))["event"] == "env_file":
            await on_env_file(Path(message["file"]))
            await child.send({})
    except AppError as error:
        raise AppError(await _advised(app, error.message), error.file, error.line) from None
    if fault := message["description"].get("fault"):
        fault["message"] = await _advised(app, fault["message"])
    return replace(AppDescription.from_json(message["description"]), read_at_ns=began_ns)


async def _advised(app: App, fault: str) -> str:
    advice = await asyncio.to_thread(import_advice, app, fault)
    return f"{fault}\n{advice}" if advice else fault


async def next_step(child: Child) -> JsonObject:
    """The next message from a child that is starting, unless it fails or hangs."""
    try:
        async with asyncio.timeout(LOAD_TIME_LIMIT_S + _BACKSTOP_S):
            message = await child.receive()
    except TimeoutError:
        raise AppError(
            f"The app did not load within {LOAD_TIME_LIMIT_S:g} s. "
            "Look for slow or endless work at the top level of its files."
        ) from None
    if message["event"] == "failed":
        raise AppError(message["message"], message["file"], message["line"])
    return message
