"""The client for a Node app whose files are at hand, which tell what its runtime does not."""

from __future__ import annotations

import asyncio

from b4tui.client.address import Address
from b4tui.client.client import AgentClient
from b4tui.client.errors import UnsupportedError
from b4tui.console.stores import Stores
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.threads.thread_store import Thread


class NodeAppClient(AgentClient):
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
