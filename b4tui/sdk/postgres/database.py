"""The stores' access to Postgres: migrations, a connection per operation, errors with advice."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import IsolationLevel, errors
from psycopg.rows import tuple_row
from psycopg_pool import ConnectionPool

from b4tui.core.errors import StoreError
from b4tui.sdk.postgres.escaping import EscapingCursor
from b4tui.sdk.postgres.pool import Connection, Pool, borrowed, first_line

CLAIM_LOST = (
    "The run lost its claim on the thread, as it does when Postgres restarts. "
    "Send a message to go on."
)

# The app may use its pool too, so these are set for one operation and then put back.
_SETTINGS = {
    "autocommit": True,
    "isolation_level": IsolationLevel.READ_COMMITTED,
    "row_factory": tuple_row,
    "cursor_factory": EscapingCursor,
}
_ADVICE = {
    errors.InsufficientPrivilege: "Let the pool's user create tables in its schema, and use them.",
    errors.InvalidSchemaName: "Create the schema that the pool's search_path names.",
    errors.UndefinedTable: "Restore the table from a backup, or restart on an empty database.",
    errors.UniqueViolation: "That id is taken; use another.",
    errors.ProgramLimitExceeded: "Use a shorter id or namespace.",
    errors.ReadOnlySqlTransaction: "Point the pool at the primary server.",
    psycopg.OperationalError: "Check that the server is up, and try again.",
}


@dataclass(frozen=True)
class Schema:
    """A store's migrations. As in LangGraph, `table` has a row for each one applied, from 0."""

    table: str
    migrations: Sequence[str]

    def migrate(self, connection: Connection) -> None:
        """Apply all missing migrations or none. Current tables need no lock or right to create."""
        if self._applied(connection) < len(self.migrations):
            with connection.transaction():
                take_lock(connection, self.table)
                self.upgrade(connection)

    def upgrade(self, connection: Connection) -> None:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {self.table} (v integer PRIMARY KEY)")
        applied = self._applied(connection)
        for version, statements in enumerate(self.migrations[applied:], applied):
            connection.execute(statements)
            connection.execute(f"INSERT INTO {self.table} VALUES (%s)", (version,))

    def _applied(self, connection: Connection) -> int:
        # A table further along the search path is another app's.
        exists = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = %s"
        if not connection.execute(exists, (self.table,)).rowcount:
            return 0
        [(applied,)] = connection.execute(f"SELECT coalesce(max(v) + 1, 0) FROM {self.table}")
        if applied > len(self.migrations):
            raise StoreError(
                f"In Postgres, {self.table} lists {applied} migrations, and this installation "
                f"knows {len(self.migrations)}. Upgrade b4tui and its postgres extra."
            )
        return int(applied)


def take_lock(connection: Connection, name: str) -> None:
    """Keep out other takers of that name, in any process, until the transaction ends."""
    connection.execute("SELECT pg_advisory_xact_lock(%s)", (zlib.crc32(f"b4tui {name}".encode()),))


@dataclass
class Fence:
    """Lets a run's writes through only while its claim holds."""

    claims: PostgresDatabase
    query: str
    """Finds a row if the claim holds, and keeps it from being taken until the transaction ends."""
    parameters: Sequence[object]
    lost: bool = False
    released: bool = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Fence the writes made within the block, and by the tasks that start there."""
        token = _fence.set(self)
        try:
            yield
        finally:
            _fence.reset(token)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A transaction on the claims' pool, during which no other run can take the thread."""
        if self.lost:  # Known without waiting for a database that may be away.
            raise StoreError(CLAIM_LOST)
        with self.claims.unfenced() as connection:
            if not connection.execute(self.query, self.parameters).rowcount:
                raise StoreError(CLAIM_LOST)
            yield connection


_fence: ContextVar[Fence | None] = ContextVar("fence", default=None)


def require_claim() -> None:
    """Raise if this is the work of a run that no longer has its thread."""
    if fence := _fence.get():
        with fence.transaction():
            pass


class PostgresDatabase:
    """A store's tables behind a pool. The first operation creates or migrates them.

    With `outlasts_runs`, work that a run left behind may still write once the run has ended well.
    """

    def __init__(self, pool: Pool, schema: Schema, *, outlasts_runs: bool = False) -> None:
        if not isinstance(pool, ConnectionPool):
            raise StoreError(
                f"A Postgres store takes a psycopg ConnectionPool, not {type(pool).__name__}. "
                "Make one with b4tui.sdk.postgres.create_pool(url)."
            )
        self._pool = pool
        self._schema = schema
        self._outlasts_runs = outlasts_runs
        self._migrated = False

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """A connection in autocommit. A failed statement is not repeated: it may have written."""
        try:
            with borrowed(self._pool) as connection, _adjusted(connection):
                if not self._migrated:
                    _require_utf8(connection)
                    self._schema.migrate(connection)
                    self._migrated = True
                yield connection
        except psycopg.Error as error:
            fitting = (advice for kind, advice in _ADVICE.items() if isinstance(error, kind))
            advice = next(fitting, "See the server's log.")
            raise StoreError(f"Postgres failed: {first_line(error)}. {advice}") from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A transaction that writes. Within a run, it first checks the run's claim."""
        fence = _fence.get()
        if fence is None or (self._outlasts_runs and fence.released and not fence.lost):
            with self.unfenced() as connection:
                yield connection
        elif fence.claims._pool is self._pool:
            if not self._migrated:
                with self.connection():
                    pass
            with fence.transaction() as connection:
                yield connection
        else:
            with fence.transaction(), self.unfenced() as connection:
                yield connection

    @contextmanager
    def unfenced(self) -> Iterator[Connection]:
        with self.connection() as connection, connection.transaction():
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """One state of the tables, for any number of reads. It holds up no writer."""
        with self.unfenced() as connection:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield connection

    def read(self, sql: str, *parameters: object) -> list[Sequence[Any]]:
        with self.connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def write(self, sql: str, *parameters: object) -> int:
        """Run a statement, and return the number of rows affected."""
        with self.transaction() as connection:
            return connection.execute(sql, parameters).rowcount


@contextmanager
def _adjusted(connection: Connection) -> Iterator[None]:
    before = {name: getattr(connection, name) for name in _SETTINGS}
    try:
        for name, value in _SETTINGS.items():
            setattr(connection, name, value)
        yield
    finally:
        with suppress(psycopg.Error):  # It is broken, and the pool will drop it.
            for name, value in before.items():
                setattr(connection, name, value)


def _require_utf8(connection: Connection) -> None:
    for setting in ("server_encoding", "client_encoding"):
        if (encoding := connection.info.parameter_status(setting)) != "UTF8":
            raise StoreError(
                f"Postgres has {setting} {encoding}, which cannot carry all text. "
                "Use a database and a connection whose encoding is UTF8."
            )
