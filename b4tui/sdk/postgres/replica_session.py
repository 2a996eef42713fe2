"""A replica's one connection outside the pool. It holds the replica's lock, and listens."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from b4tui.sdk.postgres.claims import Replica
from b4tui.sdk.postgres.pool import Pool, address_of, cannot_connect

# With these, each end gives up on a machine that has been silent for five seconds.
_KEEPALIVES = {"keepalives_idle": 2, "keepalives_interval": 1, "keepalives_count": 3}
_CLIENT = _KEEPALIVES | {"keepalives": 1, "tcp_user_timeout": 5000}
_SERVER = {f"tcp_{name}": value for name, value in _KEEPALIVES.items()} | {
    "tcp_user_timeout": 5000,
    "idle_session_timeout": 0,
}
_FOR_THE_POOL_ONLY = ("autocommit", "row_factory", "cursor_factory", "context")


@asynccontextmanager
async def replica_session(pool: Pool, replica: Replica) -> AsyncIterator[AsyncIterator[str]]:
    """The payloads sent to the replica's channel. A lost connection is a `StoreError`."""
    url, given = address_of(pool)
    options: dict[str, Any] = {k: v for k, v in given.items() if k not in _FOR_THE_POOL_ONLY}
    options |= _CLIENT | {"autocommit": True, "fallback_application_name": "b4tui replica"}
    try:
        async with await psycopg.AsyncConnection.connect(url, **options) as connection:
            for name, value in _SERVER.items():
                await connection.execute("SELECT set_config(%s, %s, false)", (name, str(value)))
            await connection.execute("SELECT pg_advisory_lock(%s)", (replica.lock_key,))
            await connection.execute(SQL("LISTEN {}").format(Identifier(replica.channel)))
            notices = connection.notifies()
            try:
                yield (notice.payload async for notice in notices)
            finally:
                await notices.aclose()
    except psycopg.Error as error:
        raise cannot_connect(error) from error
