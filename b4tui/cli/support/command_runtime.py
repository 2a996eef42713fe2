"""A runtime for the length of one command: the app's running one, or else one of its own."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import typer

from b4tui.console.session.services import Services
from b4tui.console.session.target import Target

T = TypeVar("T")

INTERRUPTED = 130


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
    finally:
        await services.close()
        if failures:
            raise failures[0]
