"""Approval grants, in the table `b4tui_grants`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import astuple, fields

from b4tui.core.approvals.grants import ConsumeOutcome, Grant
from b4tui.sdk.postgres.database import PostgresDatabase, Schema
from b4tui.sdk.postgres.pool import Pool

_SCHEMA = Schema(
    "b4tui_grants_migrations",
    [
        """CREATE TABLE b4tui_grants (
            thread_id text NOT NULL,
            interrupt_id text NOT NULL,
            checkpoint_ns text NOT NULL,
            token_hash text NOT NULL,
            issued_at text COLLATE "C" NOT NULL,
            expires_at text,
            consumed_at text,
            consumed_decision text,
            voided_at text COLLATE "C",
            consumed_by text,
            serial bigint GENERATED ALWAYS AS IDENTITY,
            PRIMARY KEY (thread_id, interrupt_id)
        )"""
    ],
)
_COLUMNS = ", ".join(field.name for field in fields(Grant))
_BY_KEY = "thread_id = %s AND interrupt_id = %s"


class PostgresGrantStore:
    """An `approvals.grantStore` on Postgres."""

    def __init__(self, pool: Pool) -> None:
        self._database = PostgresDatabase(pool, _SCHEMA)

    def issue(self, grant: Grant) -> None:
        values = astuple(grant)
        places = ", ".join(["%s"] * len(values))
        self._database.write(f"INSERT INTO b4tui_grants ({_COLUMNS}) VALUES ({places})", *values)

    def get(self, thread_id: str, interrupt_id: str) -> Grant | None:
        return next(iter(self._select(_BY_KEY, thread_id, interrupt_id)), None)

    def list_for_thread(self, thread_id: str) -> list[Grant]:
        return self._select("thread_id = %s ORDER BY issued_at, serial", thread_id)

    def consume(
        self, *, thread_id: str, interrupt_id: str, decision: str, at: str, by: str | None = None
    ) -> tuple[ConsumeOutcome, Grant | None]:
        with self._database.transaction() as connection:
            won = connection.execute(
                "UPDATE b4tui_grants SET consumed_at = %s, consumed_decision = %s, "
                f"consumed_by = %s WHERE {_BY_KEY} AND consumed_at IS NULL AND voided_at IS NULL "
                f"RETURNING {_COLUMNS}",
                (at, decision, by, thread_id, interrupt_id),
            ).fetchone()
        if won:
            return "consumed", Grant(*won)
        if (grant := self.get(thread_id, interrupt_id)) is None:
            return "missing", None
        return "voided" if grant.voided_at else "already_consumed", grant

    def void_outstanding(
        self, *, thread_id: str, keep_interrupt_ids: Collection[str], at: str
    ) -> int:
        return self._database.write(
            "UPDATE b4tui_grants SET voided_at = %s "
            "WHERE thread_id = %s AND voided_at IS NULL AND interrupt_id <> ALL(%s)",
            *(at, thread_id, list(keep_interrupt_ids)),
        )

    def prune(self, *, before: str) -> int:
        return self._database.write("DELETE FROM b4tui_grants WHERE voided_at < %s", before)

    def _select(self, clauses: str, *parameters: object) -> list[Grant]:
        sql = f"SELECT {_COLUMNS} FROM b4tui_grants WHERE {clauses}"
        return [Grant(*row) for row in self._database.read(sql, *parameters)]
