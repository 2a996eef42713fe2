"""The app's env file, which the supervisor reads only to know what to mask."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path

from b4tui.core.app import App
from b4tui.core.env import read_env_file
from b4tui.core.errors import AppError
from b4tui.core.secrets import Secrets, secret_values


async def learn_secrets(secrets: Secrets, app: App, env_file: Path) -> None:
    with suppress(AppError):  # The runtime cannot load the file either, and says why.
        values = secret_values(await asyncio.to_thread(read_env_file, app, env_file))
        # Output is masked a line at a time, and a private key has many.
        secrets.add(values.union(*(value.splitlines() for value in values)))
