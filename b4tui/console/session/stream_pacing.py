"""Reading a run's stream at a pace that suits a screen."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator

from b4tui.client.body import ends_an_event

# Waking for a token costs more than showing it, so a trickle is left to gather for one frame.
GATHER_S = 1 / 22
# A flood is handed on in slices, with room for the keyboard between them.
SLICE_BYTES = 4096
_ENDS_WITH_A_TOKEN = re.compile(
    rb"event: ?(chunk|reasoning|subagent\.(token|reasoning))\r?\n[^\n]*\s*\Z"
)


async def paced(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        read_at = time.monotonic()
        if not ends_an_event(chunk):
            yield chunk
            continue
        for start in range(0, len(chunk), SLICE_BYTES):
            if start:
                await asyncio.sleep(0)
            yield chunk[start : start + SLICE_BYTES]
        if len(chunk) < SLICE_BYTES and _ENDS_WITH_A_TOKEN.search(chunk):
            await asyncio.sleep(read_at + GATHER_S - time.monotonic())
