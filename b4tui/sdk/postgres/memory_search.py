"""`search` on Postgres. SQL finds the records, and the scores are worked out as for any store."""

from __future__ import annotations

import heapq

from psycopg.sql import Identifier

from b4tui.core.memory.ranking import Matches, Scored, cosine, rank_by_keyword, rank_hybrid
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.sqlite_search import MAX_TERMS
from b4tui.core.memory.store import Search
from b4tui.core.memory.tokens import fragments, tokenize
from b4tui.sdk.postgres.memory_table import (
    EVENT_TIME,
    Where,
    comparable,
    count_records,
    folded,
    optional,
    read_records,
    select,
    where,
    within,
)
from b4tui.sdk.postgres.pool import Connection

# pgvector's cosines are less exact than ours, so it picks this many times more than are wanted.
SHORTLIST_FACTOR = 2


def explain(connection: Connection, search: Search, settings: Settings) -> list[Scored]:
    corpus = (
        where("namespace = %s AND status = %s", search.namespace, search.status)
        & optional("kind = %s", search.kind)
        & within(search.since, search.until, search.now)
    )
    # Tags choose among the results before the limit does, and leave the scores alone.
    tagged = optional("tag_list && %s", list(search.tags))
    limit = max(search.limit, 0)
    holders = _holders(connection, search.query, corpus)
    if not holders:
        newest = EVENT_TIME if search.since or search.until else "updated_at"
        return [Scored(r) for r in _latest(connection, corpus & tagged, newest, limit)]
    matching = where("id = ANY(%s)", list(set().union(*holders.values())))
    pool = _latest(connection, matching & tagged, "updated_at", settings.recall.candidate_pool)
    matches = Matches(count_records(connection, corpus), holders, pool)
    if search.embedding is None:
        return rank_by_keyword(matches, search.now, settings.recall)[:limit]
    nearest = _nearest(connection, corpus & tagged, search.embedding, settings.vector.vector_k)
    return rank_hybrid(matches, nearest, search.now, settings.recall, settings.vector)[:limit]


def _holders(connection: Connection, query: str, corpus: Where) -> dict[str, set[str]]:
    """For each term, the ids of the records that have it, from one pass over the corpus."""
    tests = {token: where("%s = ANY(tokens)", token) for token in tokenize(query)[:MAX_TERMS]} | {
        text: where("strpos(folded_text, %s) > 0", folded(text))
        for text in fragments(query)[:MAX_TERMS]
    }
    if not tests:
        return {}
    lists = ", ".join(f"array_agg(id) FILTER (WHERE {test.sql})" for test in tests.values())
    terms = (term for test in tests.values() for term in test.parameters)
    [found] = select(connection, lists, Where(corpus.sql, (*terms, *corpus.parameters)))
    return {term: set(ids or ()) for term, ids in zip(tests, found, strict=True)}


def _latest(connection: Connection, condition: Where, time: str, limit: int) -> list[Record]:
    return read_records(connection, condition, f"ORDER BY {time} DESC, id LIMIT %s", limit)


def _nearest(
    connection: Connection, corpus: Where, query: Embedding, limit: int
) -> list[tuple[Record, float]]:
    embedded = corpus & where("embedding IS NOT NULL AND embedding_model = %s", query.model)
    vector = list(query.vector)
    if comparable(vector) and (schema := _pgvector_schema(connection)):
        # What cannot be compared has a cosine of 0, which is a distance of 1.
        shortlist = (
            "ORDER BY CASE WHEN comparable AND cardinality(embedding) = %s "
            f"THEN {schema}.cosine_distance(embedding::{schema}.vector, %s::{schema}.vector) "
            "ELSE 1 END, id LIMIT %s"
        )
        given = (len(vector), vector, SHORTLIST_FACTOR * limit)
        rows = select(connection, "id, embedding", embedded, shortlist, *given)
    else:
        rows = select(connection, "id, embedding", embedded)
    best = heapq.nsmallest(limit, ((-cosine(vector, other), id) for id, other in rows))
    chosen = where("id = ANY(%s)", [id for _, id in best])
    records = {record.id: record for record in read_records(connection, chosen)}
    return [(records[id], -distance) for distance, id in best]


def _pgvector_schema(connection: Connection) -> str | None:
    """Its name as SQL. Hosted servers keep extensions in a schema that is off the search path."""
    row = connection.execute(
        "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace "
        "WHERE extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')"
    ).fetchone()
    return Identifier(row[0]).as_string(connection).replace("%", "%%") if row else None
