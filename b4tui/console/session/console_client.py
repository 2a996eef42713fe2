"""The HTTP client as the console sets it up. It is slow to import, so it is loaded late."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator

from httpx import InvalidURL

from b4tui.client.address import Address
from b4tui.client.body import ends_an_event
from b4tui.client.client import AgentClient
from b4tui.client.errors import UnreachableError, UnsupportedError
from b4tui.console.stores import Stores
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.threads.thread_store import Thread

# Waking for a token costs more than showing it, so a trickle is left to gather for one frame.
GATHER_S = 1 / 22
# A flood is handed on in slices, with room for the keyboard between them.
SLICE_BYTES = 4096
_ENDS_WITH_A_TOKEN = re.compile(
    rb"event: ?(chunk|reasoning|subagent\.(token|reasoning))\r?\n[^\n]*\s*\Z"
)
# Two or more whole events of one name, each of which is a well-formed JSON string.
_STRING = rb'"(?>(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*)"\n\n'
_TOKENS_IN_A_ROW = re.compile(
    rb"(?<=\n\n)(event: (?:chunk|reasoning)\ndata: )%b(?>(?:\1%b)+)" % (_STRING, _STRING)
)


def make_client(address: Address, stores: Stores | None) -> AgentClient:
    try:
        if stores is not None and not stores.app.traits.tracks_threads:
            client: AgentClient = NodeAppClient(address, stores)
        else:
            client = AgentClient(address)
    except (ValueError, InvalidURL):
        # The library's own message holds the proxy's URL, and so perhaps its password.
        raise UnreachableError(
            f"Cannot use the proxy for {address}. ALL_PROXY, HTTP_PROXY and HTTPS_PROXY must each "
            "be an http://, https://, socks5:// or socks5h:// URL, or be unset."
        ) from None
    client.pace = paced
    return client


class NodeAppClient(AgentClient):
    """A client that reads from a Node app's files what its runtime does not report."""

    def __init__(self, address: Address, stores: Stores) -> None:
        super().__init__(address)
        self._threads = stores.threads

    async def get_thread(self, thread_id: str) -> Thread:
        thread = await super().get_thread(thread_id)
        if thread.status != "busy":
            return thread
        return (await asyncio.to_thread(lambda: self._threads().without_dead_runs([thread])))[0]

    async def pending_prompts(self, thread_id: str) -> list[ApprovalRequest]:
        try:
            return await super().pending_prompts(thread_id)
        except UnsupportedError:
            parked = await asyncio.to_thread(lambda: self._threads().parked([thread_id]))
            if thread_id not in parked:
                raise
            return parked[thread_id]


async def paced(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A run's stream, at a pace that suits a screen."""
    tail = b"\n\n"  # The last bytes read tell whether the next chunk starts with an event.
    async for chunk in chunks:
        read_at, before, tail = time.monotonic(), tail, (tail + chunk[-2:])[-2:]
        if not ends_an_event(chunk):
            yield chunk
            continue
        joined = _join_tokens(before + chunk)[len(before) :]
        for start in range(0, len(joined), SLICE_BYTES):
            if start:
                await asyncio.sleep(0)
            yield joined[start : start + SLICE_BYTES]
        if len(chunk) < SLICE_BYTES and _ENDS_WITH_A_TOKEN.search(chunk):
            await asyncio.sleep(read_at + GATHER_S - time.monotonic())


def _join_tokens(chunk: bytes) -> bytes:
    """Make one event of tokens that arrived together, since an event costs more than its text."""
    return _TOKENS_IN_A_ROW.sub(lambda row: row[0].replace(b'"\n\n%b"' % row[1], b""), chunk)
