"""Wait for a condition, never for a length of time."""

import asyncio
import os
import time

POLL_S = 0.01
PATIENCE_S = float(os.environ.get("B4TUI_TEST_PATIENCE", 45))


def wait_until(condition, timeout=PATIENCE_S):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(POLL_S)
    return result


async def eventually(condition, timeout=PATIENCE_S):
    """`wait_until` for code on an event loop."""
    async with asyncio.timeout(timeout):
        while not (result := condition()):
            await asyncio.sleep(POLL_S)
    return result
