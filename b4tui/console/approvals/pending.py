"""The requests that wait on a thread, on any runtime."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from b4tui.client.errors import UnsupportedError
from b4tui.console.session.services import Services
from b4tui.core.approvals.requests import ApprovalRequest

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient


async def pending_requests(
    services: Services, client: AgentClient, thread_id: str
) -> list[ApprovalRequest] | None:
    """A thread's requests, or None if unknown. An older runtime has them only in checkpoints."""
    try:
        return await client.pending_prompts(thread_id)
    except UnsupportedError:
        if (stores := services.stores) is None:
            return None
        parked = await asyncio.to_thread(lambda: stores.threads().parked([thread_id]))
        return parked.get(thread_id)
