"""Long-term memory on Postgres: the store, and what its searches read."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import psycopg

from b4tui.core.memory.changes import Change, ChangeBasedStore, ConflictError, Lookup, commit
from b4tui.core.memory.lifecycle import retention
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.rows import Row
from b4tui.core.memory.search.algorithm import Terms, Vectors, explain
from b4tui.core.memory.search.conditions import Where, any_of, folded, optional, where
from b4tui.core.memory.search.ranking import Scored
from b4tui.core.memory.settings import DEFAULTS, Settings
from b4tui.core.memory.store import Browse, Page, Pruned, Search
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.sdk.postgres.database import PostgresDatabase, take_lock
from b4tui.sdk.postgres.memory_indexes import IN_SAMPLE, SAMPLE_EVERY, IndexBuilder, Pgvector
from b4tui.sdk.postgres.memory_table import (
    SCHEMA,
    comparable,
    count_records,
    read_records,
    read_rows,
    select,
    under,
    within,
    write_rows,
)
from b4tui.sdk.postgres.pool import Connection, Pool

# Each hint is tried on each record, so with more it is quicker to read them all.
MAX_HINTS = 100
# pgvector's cosines are less exact than ours, so it picks this many times more than are wanted.
SHORTLIST_FACTOR = 2
# Up to this many records, comparing them all beats picking them out of a large table's index.
MAX_COMPARED = 10_000
# A count that rests on this many records of the sample has a standard error of under 5%.
MIN_SAMPLED = 400

_STATS = {
    "byStatus": "status",
    "byKind": "kind",
    "byNamespace": "namespace",
    "bySourceType": "source_type",
}


class PostgresMemoryStore(ChangeBasedStore):
    """A transactional `memory.store`, which ranks by the `recall` and `vector` of `settings`."""

    def __init__(self, pool: Pool, settings: Settings = DEFAULTS) -> None:
        self._database = PostgresDatabase(pool, SCHEMA, outlasts_runs=True)
        self._settings = settings
        self._asked_for_pgvector = False
        self._indexes = IndexBuilder(pool)

    def get(self, id: str) -> Record | None:
        return next(iter(self._select(where("id = %s", id))), None)

    def search(self, query: Search) -> list[Record]:
        return [scored.record for scored in self.explain(query)]

    def explain(self, query: Search) -> list[Scored]:
        """The results of `search`, each with the parts of its score."""
        if query.embedding and not self._asked_for_pgvector:
            # Where it is missing or not allowed, the same results just take longer.
            with self._database.connection() as connection, suppress(psycopg.DatabaseError):
                connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
            self._asked_for_pgvector = True
        with self._database.snapshot() as connection:
            return explain(PostgresCorpus(connection, query, self._indexes), query, self._settings)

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
        return self._select(_selected_by(lookup))

    def apply(self, change: Change) -> None:
        with self._database.transaction() as connection:
            # One writer at a time, since a row that must stay absent cannot be locked.
            take_lock(connection, "b4tui_memories")
            expected = {id: row for id, row in change.before.items() if row}
            if read_rows(connection, change.before) != expected:
                raise ConflictError
            for lookup, ids in change.found:
                if {id for (id,) in select(connection, "id", _selected_by(lookup))} != ids:
                    raise ConflictError
            if removed := [id for id, row in change.after.items() if row is None]:
                connection.execute("DELETE FROM b4tui_memories WHERE id = ANY(%s)", (removed,))
            write_rows(connection, (row for row in change.after.values() if row))

    def _select(self, condition: Where, order: str = "") -> list[Record]:
        with self._database.connection() as connection:
            return read_records(connection, condition, order)


class PostgresCorpus:
    def __init__(self, connection: Connection, search: Search, indexes: IndexBuilder) -> None:
        self._connection = connection
        self._indexes = indexes
        self._scope = (
            where("namespace = %s AND status = %s", search.namespace, search.status)
            & optional("kind = %s", search.kind)
            & within(search.since, search.until, search.now)
        )
        self._tagged = optional("tag_list && %s", list(search.tags))
        self._may_estimate = False
        """Set by `vectors` for a search that is large, and so approximate in any case."""

    def latest(self, time: str, limit: int) -> list[Record]:
        return self._newest(self._scope, time, limit)

    def matching(self, terms: Terms, limit: int) -> list[Record]:
        return self._newest(self._scope & _has_any(terms), "updated_at", limit)

    def holders(self, terms: Terms, among: Collection[str]) -> dict[str, set[str]]:
        found = self._for_each_term("array_agg(id)", terms, _one_of(among))
        return {term: set(ids or ()) for term, ids in found.items()}

    def counts(self, terms: Terms) -> tuple[int, dict[str, int]]:
        size = count_records(self._connection, self._scope)
        # A text has no index, so every record is read anyway.
        sampled = self._count(terms, IN_SAMPLE) if self._may_estimate and not terms.texts else {}
        common = {t: min(n * SAMPLE_EVERY, size) for t, n in sampled.items() if n >= MIN_SAMPLED}
        rest = terms._replace(tokens=[token for token in terms.tokens if token not in common])
        return size, common | self._count(rest, Where())

    def vectors(self, query: Embedding, wanted: int) -> Vectors:
        connection, vector = self._connection, list(query.vector)
        embedded = where("embedding IS NOT NULL AND embedding_model = %s", query.model)
        condition, shortlist = self._scope & self._tagged & embedded, SHORTLIST_FACTOR * wanted
        if not (comparable(vector) and (pgvector := Pgvector.find(connection, len(vector)))):
            return select(connection, "id, embedding", condition)
        if pgvector.can_index and self._is_large():
            self._indexes.build_missing(pgvector)
            self._may_estimate = pgvector.can_sample
            found = pgvector.nearest_by_index(connection, condition, vector, shortlist)
            # An index can miss records, which must not leave a search with too few.
            if len(found) >= shortlist:
                return found
        return pgvector.nearest(connection, condition, vector, shortlist)

    def records(self, ids: Collection[str]) -> Iterable[Record]:
        return read_records(self._connection, _one_of(ids))

    def _newest(self, condition: Where, time: str, limit: int) -> list[Record]:
        order = f"ORDER BY {time} DESC, id LIMIT %s"
        return read_records(self._connection, condition & self._tagged, order, limit)

    def _count(self, terms: Terms, among: Where) -> dict[str, int]:
        condition = self._scope & among & _has_any(terms)
        return self._for_each_term("count(*)", terms, condition) if any(terms) else {}

    def _for_each_term(self, aggregate: str, terms: Terms, condition: Where) -> dict[str, Any]:
        """An aggregate of the records that have each term, in one pass."""
        tests = {token: where("%s = ANY(tokens)", token) for token in terms.tokens}
        tests |= {text: _has_text(text) for text in terms.texts}
        columns = ", ".join(f"{aggregate} FILTER (WHERE {test.sql})" for test in tests.values())
        given = (*(p for test in tests.values() for p in test.parameters), *condition.parameters)
        [found] = select(self._connection, columns, Where(condition.sql, given))
        return dict(zip(tests, found, strict=True))

    def _is_large(self) -> bool:
        return bool(select(self._connection, "1", self._scope, "OFFSET %s LIMIT 1", MAX_COMPARED))


def _has_text(text: str) -> Where:
    return where("strpos(folded_text, %s) > 0", folded(text))


def _has_any(terms: Terms) -> Where:
    return any_of([where("tokens && %s::text[]", list(terms.tokens)), *map(_has_text, terms.texts)])


def _selected_by(lookup: Lookup) -> Where:
    condition = where("namespace = %s AND kind = %s", lookup.namespace, lookup.kind)
    condition &= optional("status = %s", lookup.status)
    if lookup.key and len(lookup.values) <= MAX_HINTS:
        # As text, since jsonb refuses some of what JSON can spell.
        pairs = [f"{dump_json(lookup.key)}:{dump_json(value)}" for value in lookup.values]
        condition &= where(
            "EXISTS (SELECT FROM unnest(%s::text[]) pair WHERE strpos(data, pair) > 0)", pairs
        )
    return condition


def _one_of(ids: Collection[str]) -> Where:
    return where("id = ANY(%s)", list(ids))
