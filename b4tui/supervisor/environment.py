"""The app's env file, which the supervisor reads only to know what to mask."""

from __future__ import annotations

import asyncio
from pathlib import Path

from b4tui.core.app import App
from b4tui.core.secrets import Secrets, secret_values


def default_env_file(app: App, given: Path | None) -> Path:
    """The env file, unless the config turns out to name another."""
    return app.root / (given or ".env")


async def learn_secrets(secrets: Secrets, env_file: Path) -> None:
    values = await asyncio.to_thread(_read_secrets, env_file)
    # Output is masked a line at a time, and a private key has many.
    secrets.add(values.union(*(value.splitlines() for value in values)))


def _read_secrets(env_file: Path) -> set[str]:
    from dotenv import dotenv_values

    try:
        return secret_values(dotenv_values(env_file, encoding="utf-8-sig"))
    except (OSError, ValueError):
        return set()  # The runtime cannot load it either, and says why.
