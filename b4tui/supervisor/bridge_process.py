"""The bridge: a process that evaluates an app with no runtime, and calls its custom stores."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from functools import partial as bind
from pathlib import Path
from typing import Any

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.text.secrets import Secrets, secret_values
from b4tui.supervisor.node.node_commands import (
    bridge_command,
    configured_env_file,
    expected_env_file,
)
from b4tui.supervisor.node.spare_bridge import SpareBridge
from b4tui.supervisor.process.child import Child, ChildCommand, ExitedError, masked_faults
from b4tui.supervisor.python.child_command import load, python_command
from b4tui.supervisor.reporting.env_secrets import fit_to_show, learn_secrets

CALL_TIME_LIMIT_S = 30.0
MODEL_TIME_LIMIT_S = 600.0


async def describe_app(
    app: App,
    env_file: Path | None = None,
    *,
    secrets: Secrets | None = None,
    partial: bool = False,
    spare: SpareBridge | None = None,
) -> AppDescription:
    """Evaluate the app as its runtime would. Raises `AppError`, with secrets masked.

    With `partial`, it is enough that the config evaluates; any other fault is in the description.
    """
    bridge = Bridge(app, env_file, secrets or Secrets(), spare)
    try:
        description = await bridge.open()
    finally:
        await bridge.close()
    if description.fault and not partial:
        raise description.fault.error()
    return description


class Bridge:
    """A bridge process. It holds the app as it was at `open`, and takes one call at a time."""

    def __init__(
        self, app: App, env_file: Path | None, secrets: Secrets, spare: SpareBridge | None = None
    ) -> None:
        self._app = app
        self._spare = spare
        self._env_file = env_file
        self._secrets = secrets
        self._child: Child | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    async def open(self) -> AppDescription:
        """Start the process and describe the app. Raises `AppError` if its config fails."""
        self._secrets.add(secret_values(os.environ))
        start = self._open_node if self._app.traits.run_by_b4 else self._open_python
        with masked_faults(self._secrets, "loading the app"):
            description = await start()
        return await fit_to_show(description, self._app, self._secrets)

    async def call(self, store: str, method: str, arguments: Sequence[Any]) -> Any:
        """Call a store's method. Raises `StoreError`, and ends the process if no answer comes."""
        assert self._child
        limit = MODEL_TIME_LIMIT_S if store == "distiller" else CALL_TIME_LIMIT_S
        try:
            async with asyncio.timeout(limit):
                await self._child.send({"store": store, "method": method, "arguments": arguments})
                answer = await self._child.receive()
        except TimeoutError:
            await self.close()
            problem = f"no answer in {limit:g} s. Check that its server is up."
        except ExitedError as error:
            problem = "\n".join([f"its process {error.cause}.", *error.last_lines])
        else:
            if answer["event"] == "returned":
                return answer.get("value")
            problem = answer["message"]
        owner = store if store in ("embedder", "distiller") else f"{store} store"
        raise StoreError(self._secrets.mask(f"The app's {owner} failed in {method}: {problem}"))

    async def close(self) -> None:
        if self._child is not None:
            await self._child.stop()

    async def _open_python(self) -> AppDescription:
        command = await asyncio.to_thread(python_command, self._app, "b4tui.runtime.process.bridge")
        return await self._load(command, self._env_file)

    async def _open_node(self) -> AppDescription:
        """Load a Node app. Its config both names the env file and reads it, so that is guessed."""
        guess = await asyncio.to_thread(expected_env_file, self._app, self._env_file)
        description = await self._load_node(guess)
        actual = guess if self._env_file else configured_env_file(self._app, description)
        return description if actual == guess else await self._load_node(actual)

    async def _load_node(self, env_file: Path) -> AppDescription:
        await learn_secrets(self._secrets, self._app, env_file)
        command = await asyncio.to_thread(bridge_command, self._app, env_file)
        return await self._load(command, env_file)

    async def _load(self, command: ChildCommand, env_file: Path | None) -> AppDescription:
        await self.close()
        spare = await self._spare.take(command) if self._spare else None
        self._child = spare or Child(command)
        on_env_file = bind(learn_secrets, self._secrets, self._app)
        return await load(self._child, self._app, env_file, on_env_file)
