"""The command that opens a shell in a thread's sandbox.

The runtime names the command, and the console runs it on this machine. So only a runtime that can
already run anything as this user is asked for one.
"""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from urllib.parse import urlsplit

from b4tui.client.errors import ClientError
from b4tui.console.sandbox.sandbox_facts import NO_THREAD, sandbox_block
from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error

ATTACHED = (
    "A shell opens only when the console starts the app itself, since a server must not choose "
    "what runs on this machine. Start the console in the app's folder, without --url."
)
NOT_IN_B4 = "B4 has no way to open a shell in a sandbox. Use docker exec on its container."
NO_SANDBOX = "This app has no sandbox to open a shell in."
NOT_OURS = "No process of yours listens on the runtime's port, so no shell was opened."


def why_no_shell(services: Services) -> str:
    """Why no shell is offered. Empty if one is."""
    if services.target.address is not None:
        return ATTACHED
    if not sandbox_block(services):
        return NO_SANDBOX
    return NOT_IN_B4 if services.target.traits.run_by_b4 else ""


async def shell_command(services: Services, thread_id: str | None) -> list[str]:
    if reason := why_no_shell(services):
        raise B4Error(reason)
    if thread_id is None:
        raise B4Error(NO_THREAD)
    if services.connection.status.phase != "ready":  # Later, the user may be typing elsewhere.
        raise B4Error("The runtime is not ready. Try again when it is.")
    client = await services.connection.client()
    # A shared runtime's address comes from a file, and may have passed to someone else.
    url = urlsplit(services.connection.status.url or "")
    if not await asyncio.to_thread(_user_listens_on, url.hostname, url.port):
        raise B4Error(NOT_OURS)
    return await client.sandbox_shell(thread_id)


async def keep_awake(services: Services, thread_id: str, idle_ms: int) -> None:
    """Keep the sandbox from being released as idle, until cancelled."""
    while True:
        await asyncio.sleep(idle_ms / 3000)
        with suppress(ClientError):
            await (await services.connection.client()).sandbox_shell(thread_id)


def _user_listens_on(host: str | None, port: int | None) -> bool:
    import psutil  # slow to import

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == os.getuid() and any(
                held.status == psutil.CONN_LISTEN and tuple(held.laddr) == (host, port)
                for held in process.net_connections("tcp")
            ):
                return True
    return False
