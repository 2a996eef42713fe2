"""Narrowing the store's threads to those that the runtime shows to the chosen identity."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from http import HTTPStatus

from b4tui.client.errors import RefusedError
from b4tui.console.session.connection import Connection
from b4tui.console.threads.thread_list import ThreadEntry

PARALLEL_REQUESTS = 8


class VisibleThreads:
    """Only the app's policy knows who sees what, so the runtime is asked, once for each thread."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._verdicts: dict[tuple[str, str], bool] = {}
        self._asked_with: object = None

    async def among(self, entries: Sequence[ThreadEntry]) -> list[ThreadEntry]:
        """With no identity chosen, all of them. Raises a `ClientError` if the runtime fails."""
        connection = self._connection
        if not connection.headers.identity:
            return list(entries)
        if connection.status.phase == "ready":
            client = await connection.client()
            # A client has one set of headers, and a reload may have changed the policy.
            if (asking_with := (client, id(connection.description))) != self._asked_with:
                self._asked_with, self._verdicts = asking_with, {}
            unknown = iter([_key(e) for e in entries if _key(e) not in self._verdicts])

            async def ask() -> None:
                for key in unknown:
                    try:
                        self._verdicts[key] = bool(await client.get_thread(key[0]))
                    except RefusedError as error:
                        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                            raise
                        self._verdicts[key] = False

            askers = (ask() for _ in range(PARALLEL_REQUESTS))
            for outcome in await asyncio.gather(*askers, return_exceptions=True):
                if outcome is not None:
                    raise outcome
        return [entry for entry in entries if self._verdicts.get(_key(entry))]

    def forget(self) -> None:
        self._asked_with, self._verdicts = None, {}


def _key(entry: ThreadEntry) -> tuple[str, str]:
    return entry.thread.thread_id, entry.thread.created_at
