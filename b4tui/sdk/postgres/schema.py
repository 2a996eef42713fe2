"""A store's tables, and bringing them up to date."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from b4tui.core.errors import StoreError
from b4tui.sdk.postgres.pool import Connection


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
