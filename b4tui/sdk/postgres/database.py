"""The stores' access to Postgres: a connection for each operation, and errors with advice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import IsolationLevel, errors
from psycopg.rows import tuple_row
from psycopg_pool import ConnectionPool

from b4tui.core.errors import StoreError
from b4tui.sdk.postgres.escaping import EscapingCursor
from b4tui.sdk.postgres.pool import Connection, Pool, borrowed, first_line
from b4tui.sdk.postgres.schema import Schema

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


class PostgresDatabase:
    """A store's tables behind a pool. The first operation creates or migrates them."""

    def __init__(self, pool: Pool, schema: Schema) -> None:
        if not isinstance(pool, ConnectionPool):
            raise StoreError(
                f"A Postgres store takes a psycopg ConnectionPool, not {type(pool).__name__}. "
                "Make one with b4tui.sdk.postgres.create_pool(url)."
            )
        self._pool = pool
        self._schema = schema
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
        with self.connection() as connection, connection.transaction():
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """One state of the tables, for any number of reads. It holds up no writer."""
        with self.transaction() as connection:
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
