"""Making a pool, and getting a live connection out of any pool."""

from __future__ import annotations

import atexit
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from b4tui.core.errors import StoreError

Connection = psycopg.Connection[Any]
Pool = ConnectionPool[Any]

RETRY_S = 1.0

# Without these, a server that has vanished holds a call up for many minutes.
_LIBPQ_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 30_000}
# libpq would take the rest of such a password for the host or the database, and quote it in errors.
_SPLIT_PASSWORD = re.compile(r"^postgres(ql)?://[^@/]*[@/][^?]*@")


def create_pool(url: str, *, max_size: int = 10, timeout: float = 10) -> Pool:
    """A pool that opens on first use. A call waits `timeout` seconds for a connection."""
    given = _parsed(url)
    return ConnectionPool(
        url,
        kwargs={name: value for name, value in _LIBPQ_DEFAULTS.items() if name not in given},
        min_size=1,
        max_size=max_size,
        timeout=timeout,
        # The pool's pauses double, so left to itself it would be slow to notice a server's return.
        reconnect_timeout=RETRY_S,
        open=False,
    )


@contextmanager
def borrowed(pool: Pool) -> Iterator[Connection]:
    """A connection that has just answered. The pool is opened if it has not been."""
    if pool.closed:
        _open(pool)
    deadline = time.monotonic() + pool.timeout
    while (left := deadline - time.monotonic()) > 0:
        try:
            # In short waits, since a pool that has given up connecting tries again when asked.
            connection = pool.getconn(min(left, RETRY_S))
        except PoolTimeout:
            continue
        try:
            if _answers(connection):
                yield connection
                return
        finally:
            pool.putconn(connection)
    _probe(pool)
    raise StoreError(
        f"No Postgres connection came free in {pool.timeout:g} s. Try again, "
        f"or raise the pool's max_size from {pool.max_size}."
    )


def _open(pool: Pool) -> None:
    _probe(pool)
    pool.open()
    # A pool that is left to the garbage collector holds up the exit, waiting for its threads.
    atexit.register(pool.close, RETRY_S)


def _answers(connection: Connection) -> bool:
    """Whether a connection is alive. The pool's own `check` pauses after each dead one."""
    try:
        ConnectionPool.check_connection(connection)
    except psycopg.OperationalError:
        return False
    return True


def _probe(pool: Pool) -> None:
    """Raise the reason why the pool cannot connect, which the pool itself only logs."""
    url, options = address_of(pool)
    try:
        pool.connection_class.connect(url, **options).close()
    except psycopg.Error as error:
        raise cannot_connect(error) from error


def address_of(pool: Pool) -> tuple[str, dict[str, Any]]:
    """The URL and the options that the pool connects with."""
    url = pool.conninfo() if callable(pool.conninfo) else pool.conninfo
    options = pool.kwargs() if callable(pool.kwargs) else pool.kwargs
    _parsed(url)
    return url, options or {}


def cannot_connect(error: psycopg.Error) -> StoreError:
    return StoreError(
        f"Cannot connect to Postgres: {first_line(error)}. Check that the server is running, "
        "and the address, user and password in the pool's URL."
    )


def first_line(error: Exception) -> str:
    """An error's first line. Later ones quote the statement or its values."""
    return str(error).partition("\n")[0].removeprefix("connection failed: ").rstrip(". ")


def _parsed(url: str) -> dict[str, Any]:
    # The parser's message is dropped, since it quotes the URL.
    with suppress(psycopg.ProgrammingError):
        if not _SPLIT_PASSWORD.match(url):
            return conninfo_to_dict(url)
    raise StoreError(
        "The Postgres URL is malformed. Write it as postgresql://user:password@host:5432/database, "
        "and percent-encode any @, / or % in the password."
    )
