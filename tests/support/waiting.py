"""Wait for a condition, never for a length of time."""

import asyncio
import os
import time

POLL_S = 0.01
SLOWEST_POLL_S = 0.04
PATIENCE_S = float(os.environ.get("B4TUI_TEST_PATIENCE", 45))


def _pauses():
    """Longer as the wait goes on, since a look at the screen or the processes is not cheap."""
    start = time.monotonic()
    while True:
        yield min(POLL_S + (time.monotonic() - start) / 10, SLOWEST_POLL_S)


def wait_until(condition, timeout=PATIENCE_S):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    for pause in _pauses():
        if result := condition():
            break
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


async def eventually(condition, timeout=PATIENCE_S):
    """`wait_until` for code on an event loop."""
    async with asyncio.timeout(timeout):
        for pause in _pauses():
            if result := condition():
                break
            await asyncio.sleep(pause)
    return result
