"""The pause between two rounds of a loop that keeps something current."""

from __future__ import annotations

import asyncio
from contextlib import suppress


async def pause(seconds: float, *, unless: asyncio.Event) -> None:
    # Not `wait_for`: in Python 3.11 it swallows a cancel that arrives with the event.
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await unless.wait()
