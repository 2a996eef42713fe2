"""Reading an app's routes and config in a short-lived process, with no runtime."""

from __future__ import annotations

import asyncio
import os
from functools import partial
from pathlib import Path

from b4tui.core.app import App
from b4tui.core.description import AppDescription
from b4tui.core.errors import AppError
from b4tui.core.secrets import Secrets, secret_values
from b4tui.supervisor.child import Child, ExitedError
from b4tui.supervisor.environment import learn_secrets
from b4tui.supervisor.python import load, python_command


async def describe_app(app: App, env_file: Path | None = None) -> AppDescription:
    """Evaluate the app as its runtime would. Raises `AppError`, with secrets masked."""
    secrets = Secrets(secret_values(os.environ))
    command = await asyncio.to_thread(python_command, app, "b4tui.runtime.bridge")
    child = Child(command, on_output=lambda source, text: None)
    try:
        return await load(child, app, env_file, partial(learn_secrets, secrets, app))
    except AppError as error:
        raise AppError(secrets.mask(error.message), error.file, error.line) from None
    except ExitedError as error:
        lines = [f"The process that was loading the app {error.cause}.", *error.last_lines]
        raise AppError(secrets.mask("\n".join(lines))) from None
    finally:
        await child.stop()
