"""A replica's one connection outside the pool. It holds the replica's lock, and listens."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from b4tui.core.errors import StoreError
from b4tui.sdk.postgres.claims import Replica
from b4tui.sdk.postgres.pool import Pool, address_of, cannot_connect

ECHO_LIMIT_S = 3

# With these, each end gives up on a machine that has been silent for five seconds.
_KEEPALIVES = {"keepalives_idle": 2, "keepalives_interval": 1, "keepalives_count": 3}
_CLIENT = _KEEPALIVES | {"keepalives": 1, "tcp_user_timeout": 5000}
_SERVER = {f"tcp_{name}": value for name, value in _KEEPALIVES.items()} | {
    "tcp_user_timeout": 5000,
    "idle_session_timeout": 0,
}
_FOR_THE_POOL_ONLY = ("autocommit", "row_factory", "cursor_factory", "context")


class TransactionPoolerError(StoreError):
    def __init__(self) -> None:
        super().__init__(
            "Postgres's notifications do not reach this process, so a pooler in transaction mode "
            "must be in between, and no lock would hold. Connect directly, or in session mode."
        )


@asynccontextmanager
async def replica_session(
    pool: Pool, replica: Replica, notify: Callable[[str, str], Awaitable[None]]
) -> AsyncIterator[AsyncIterator[str]]:
    """The payloads sent to the replica's channel. A lost connection is a `StoreError`.

    `notify` sends a payload to a channel from another connection.
    """
    url, given = address_of(pool)
    options: dict[str, Any] = {k: v for k, v in given.items() if k not in _FOR_THE_POOL_ONLY}
    options |= _CLIENT | {"autocommit": True, "fallback_application_name": "b4tui replica"}
    try:
        async with await psycopg.AsyncConnection.connect(url, **options) as connection:
            await connection.execute(SQL("LISTEN {}").format(Identifier(replica.channel)))
            # Before the lock, which a pooler would leave behind in a session that it reuses.
            await notify(replica.channel, "echo")
            if not [each async for each in connection.notifies(timeout=ECHO_LIMIT_S, stop_after=1)]:
                await connection.execute("UNLISTEN *")
                raise TransactionPoolerError
            for name, value in _SERVER.items():
                await connection.execute("SELECT set_config(%s, %s, false)", (name, str(value)))
            await connection.execute("SELECT pg_advisory_lock(%s)", (replica.lock_key,))
            notices = connection.notifies()
            try:
                yield (notice.payload async for notice in notices)
            finally:
                await notices.aclose()
    except psycopg.Error as error:
        raise cannot_connect(error) from error
