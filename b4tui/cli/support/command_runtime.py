"""A runtime for the length of one command: the app's running one, or else one of its own."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import typer

from b4tui.client.errors import RefusedError
from b4tui.console.session.headers import IDENTITY_VARIABLE
from b4tui.console.session.services import Services
from b4tui.console.session.target import Target

T = TypeVar("T")

INTERRUPTED = 130
THREAD_NOT_FOUND = "Thread not found"


def with_runtime(
    target: Target, work: Callable[[Services], Awaitable[T]], *, watch: bool = False
) -> T:
    """Do `work`. A signal cancels it, and a failure in the background ends it."""
    try:
        return asyncio.run(_serve(Services(target, watch=watch), work))
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise typer.Exit(INTERRUPTED) from None


async def _serve(services: Services, work: Callable[[Services], Awaitable[T]]) -> T:
    task = asyncio.ensure_future(work(services))
    failures: list[BaseException] = []
    services.failed.connect(failures.append)
    services.failed.connect(lambda _: task.cancel())
    for ending in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, task.cancel)
    services.spawn(services.connection.run())
    try:
        return await task
    except RefusedError as error:
        # Another user's thread looks missing, and the console may have chosen the user long ago.
        if str(error) == THREAD_NOT_FOUND and (identity := services.connection.headers.identity):
            advice = f"If it is another user's, choose their identity with {IDENTITY_VARIABLE}."
            message = f'{error} for the identity "{identity}". {advice}'
            raise RefusedError(message, error.status, error.code) from error
        raise
    finally:
        await services.close()
        if failures:
            raise failures[0]
