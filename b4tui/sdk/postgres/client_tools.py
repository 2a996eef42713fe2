"""The record of tool calls on AG-UI runs, in the table `b4tui_client_tool_calls`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from b4tui.core.threads.client_tool_calls import SqlToolCallStore
from b4tui.sdk.postgres.database import PostgresDatabase, Schema
from b4tui.sdk.postgres.pool import Pool

_SCHEMA = Schema(
    "b4tui_client_tool_calls_migrations",
    [
        """CREATE TABLE b4tui_client_tool_calls (
            thread_id text NOT NULL,
            tool_call_id text COLLATE "C" NOT NULL,
            kind text NOT NULL CHECK (kind IN ('client', 'server')),
            interrupt_id text NOT NULL,
            tool_name text NOT NULL,
            run_id text NOT NULL,
            route_id text NOT NULL,
            parent_tool_call_id text,
            result text,
            issued_at text COLLATE "C" NOT NULL,
            expires_at text COLLATE "C",
            answered_at text COLLATE "C",
            voided_at text COLLATE "C",
            settled_at text COLLATE "C",
            PRIMARY KEY (thread_id, tool_call_id)
        )"""
    ],
)


class PostgresClientToolCallStore(SqlToolCallStore):
    """A `server.agui.clientToolStore` on Postgres."""

    _table = "b4tui_client_tool_calls"

    def __init__(self, pool: Pool) -> None:
        self._database = PostgresDatabase(pool, _SCHEMA)

    def _read(self, sql: str, *parameters: object) -> Sequence[Any]:
        return self._database.read(sql.replace("?", "%s"), *parameters)

    def _write(self, sql: str, *parameters: object) -> int:
        return self._database.write(sql.replace("?", "%s"), *parameters)
