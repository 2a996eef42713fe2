"""Narrowing the store's threads to those that the runtime shows to the chosen identity."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING

from b4tui.client.errors import RefusedError
from b4tui.console.session.connection import Connection
from b4tui.console.threads.thread_list import ThreadEntry
from b4tui.core.threads.ownership import MAX_ASKED_THREADS

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient
    from b4tui.core.app.description import AppDescription

PARALLEL_REQUESTS = 8


class VisibleThreads:
    """Only the app's policy knows who sees what, so the runtime is asked, once for each thread."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._verdicts: dict[tuple[str, str], bool] = {}
        self._client: AgentClient | None = None
        self._description: AppDescription | None = None

    async def among(self, entries: Sequence[ThreadEntry]) -> list[ThreadEntry]:
        """With no identity chosen, all of them. Raises a `B4Error` if nobody can say."""
        connection = self._connection
        if not await connection.identity():
            return list(entries)
        if connection.status.phase == "ready" or self._client is None:
            client = await connection.client()
            # A client has one set of headers, and a reload may have changed the policy.
            if client is not self._client or connection.description is not self._description:
                self._client, self._description, self._verdicts = client, connection.description, {}
            unknown = [_key(entry) for entry in entries if _key(entry) not in self._verdicts]
            for start in range(0, len(unknown), MAX_ASKED_THREADS):
                keys = unknown[start : start + MAX_ASKED_THREADS]
                readable = await _readable(client, [thread_id for thread_id, _ in keys])
                self._verdicts.update((key, key[0] in readable) for key in keys)
        return [entry for entry in entries if self._verdicts.get(_key(entry))]

    def forget(self) -> None:
        self._client, self._verdicts = None, {}


async def _readable(client: AgentClient, thread_ids: list[str]) -> set[str]:
    with suppress(RefusedError):  # B4 and a deployed app answer for one thread at a time.
        return await client.readable_threads(thread_ids)
    waiting, readable = iter(thread_ids), set()

    async def ask() -> None:
        for thread_id in waiting:
            try:
                await client.get_thread(thread_id)
                readable.add(thread_id)
            except RefusedError as error:
                if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                    raise

    askers = (ask() for _ in range(PARALLEL_REQUESTS))
    for outcome in await asyncio.gather(*askers, return_exceptions=True):
        if outcome is not None:
            raise outcome
    return readable


def _key(entry: ThreadEntry) -> tuple[str, str]:
    return entry.thread.thread_id, entry.thread.created_at
