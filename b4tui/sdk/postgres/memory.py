"""Long-term memory on Postgres."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

import psycopg

from b4tui.core.memory.changes import Change, ConflictError, Lookup, commit
from b4tui.core.memory.custom_stores.plain_store import LedgerStore
from b4tui.core.memory.lifecycle import retention
from b4tui.core.memory.records import Record
from b4tui.core.memory.rows import Row
from b4tui.core.memory.search.algorithm import explain
from b4tui.core.memory.search.conditions import Where, optional, where
from b4tui.core.memory.search.ranking import Scored
from b4tui.core.memory.settings import DEFAULTS, Settings
from b4tui.core.memory.store import Browse, Page, Pruned, Search
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.sdk.postgres.database import PostgresDatabase
from b4tui.sdk.postgres.memory_search import PostgresCorpus
from b4tui.sdk.postgres.memory_table import (
    SCHEMA,
    count_records,
    read_records,
    read_rows,
    select,
    under,
    within,
    write_rows,
)
from b4tui.sdk.postgres.pool import Pool
from b4tui.sdk.postgres.schema import take_lock

# Each hint is tried on each record, so with more it is quicker to read them all.
MAX_HINTS = 100

_STATS = {
    "byStatus": "status",
    "byKind": "kind",
    "byNamespace": "namespace",
    "bySourceType": "source_type",
}


class PostgresMemoryStore(LedgerStore):
    """`memory.store`, and a `Ledger`. It ranks by the `recall` and `vector` of `settings`."""

    def __init__(self, pool: Pool, settings: Settings = DEFAULTS) -> None:
        self._database = PostgresDatabase(pool, SCHEMA)
        self._settings = settings
        self._asked_for_pgvector = False

    def get(self, id: str) -> Record | None:
        return next(iter(self._select(where("id = %s", id))), None)

    def search(self, query: Search) -> list[Record]:
        return [scored.record for scored in self.explain(query)]

    def explain(self, query: Search) -> list[Scored]:
        """`search`, with the reasons."""
        if query.embedding and not self._asked_for_pgvector:
            # Where it is missing or not allowed, the same results just take longer.
            with self._database.connection() as connection, suppress(psycopg.DatabaseError):
                connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
            self._asked_for_pgvector = True
        with self._database.snapshot() as connection:
            return explain(PostgresCorpus(connection, query), query, self._settings)

    def list_candidates(self, prefix: str = "") -> list[Record]:
        candidates = where("status = 'candidate'") & under(prefix)
        return self._select(candidates, "ORDER BY created_at DESC, id")

    def browse(self, query: Browse) -> Page:
        condition = (
            under(query.namespace_prefix)
            & optional("status = %s", query.status)
            & optional("kind = %s", query.kind)
            & optional("source_type = %s", query.source_type)
            & within(query.since, query.until, query.now)
        )
        page = "ORDER BY updated_at DESC, id LIMIT %s OFFSET %s"
        with self._database.snapshot() as connection:
            records = read_records(connection, condition, page, query.limit, query.offset)
            return Page(records, count_records(connection, condition))

    def stats(self, namespace_prefix: str = "") -> JsonObject:
        condition = under(namespace_prefix)
        with self._database.snapshot() as connection:
            stats: JsonObject = {"total": count_records(connection, condition)}
            for name, column in _STATS.items():
                counts = select(connection, f"{column}, count(*)", condition, "GROUP BY 1")
                stats[name] = dict(sorted(counts))
        return stats

    def prune(self, now: str, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        mortal = where("(kind = 'episodic' OR expires_at <= %s)", now) & under(namespace_prefix)

        def found() -> retention.Due:
            return retention.due(self._select(mortal), now, cap)

        return commit(self, lambda draft: retention.prune(draft, found(), now)).counts

    def rows(self, ids: Collection[str]) -> dict[str, Row]:
        with self._database.connection() as connection:
            return read_rows(connection, ids)

    def find(self, lookup: Lookup) -> list[Record]:
        condition = where("namespace = %s AND kind = %s", lookup.namespace, lookup.kind)
        condition &= optional("status = %s", lookup.status)
        if lookup.key and len(lookup.values) <= MAX_HINTS:
            # As text, since jsonb refuses some of what JSON can spell.
            pairs = [f"{dump_json(lookup.key)}:{dump_json(value)}" for value in lookup.values]
            condition &= where(
                "EXISTS (SELECT FROM unnest(%s::text[]) pair WHERE strpos(data, pair) > 0)", pairs
            )
        return self._select(condition)

    def apply(self, change: Change) -> None:
        with self._database.transaction() as connection:
            # One writer at a time, since a row that must stay absent cannot be locked.
            take_lock(connection, "b4tui_memories")
            expected = {id: row for id, row in change.before.items() if row}
            if read_rows(connection, change.before) != expected:
                raise ConflictError
            if removed := [id for id, row in change.after.items() if row is None]:
                connection.execute("DELETE FROM b4tui_memories WHERE id = ANY(%s)", (removed,))
            write_rows(connection, (row for row in change.after.values() if row))

    def _select(self, condition: Where, order: str = "") -> list[Record]:
        with self._database.connection() as connection:
            return read_records(connection, condition, order)
