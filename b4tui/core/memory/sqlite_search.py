"""`search` over B4's tables."""

from __future__ import annotations

import heapq
from array import array
from functools import reduce
from operator import or_
from sqlite3 import Connection

from b4tui.core.jsontext import dump_json
from b4tui.core.memory.database import count_records, has_embeddings, read_records
from b4tui.core.memory.ranking import Matches, Scored, cosine, rank_by_keyword, rank_hybrid
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.store import Search
from b4tui.core.memory.tokens import fragments, tokenize
from b4tui.core.memory.where import (
    EVENT_TIME,
    IN_LIST,
    Where,
    has_tag,
    mentions,
    optional,
    where,
    within,
)

MAX_TERMS = 200
"""A longer query is ranked by its first terms."""


def explain(connection: Connection, search: Search, settings: Settings) -> list[Scored]:
    corpus = (
        where("namespace = ? AND status = ?", search.namespace, search.status)
        & optional("+kind = ?", search.kind)
        & within(search.since, search.until, search.now)
    )
    # Tags choose among the results before the limit does, and leave the scores alone.
    tagged = reduce(or_, map(has_tag, search.tags)) if search.tags else Where()
    limit = max(search.limit, 0)
    holders = _holders(connection, search.query, corpus)
    if not holders:
        newest = EVENT_TIME if search.since or search.until else "updated_at"
        return [Scored(r) for r in _latest(connection, corpus & tagged, newest, limit)]
    matching = where(f"id {IN_LIST}", dump_json(list(set().union(*holders.values()))))
    pool = _latest(connection, matching & tagged, "updated_at", settings.recall.candidate_pool)
    matches = Matches(count_records(connection, corpus), holders, pool)
    if search.embedding is None or not has_embeddings(connection):
        return rank_by_keyword(matches, search.now, settings.recall)[:limit]
    nearest = _nearest(connection, corpus & tagged, search.embedding, settings.vector.vector_k)
    return rank_hybrid(matches, nearest, search.now, settings.recall, settings.vector)[:limit]


def _holders(connection: Connection, query: str, corpus: Where) -> dict[str, set[str]]:
    def ids(condition: Where) -> set[str]:
        rows = connection.execute(f"SELECT id FROM memories WHERE {condition.sql}", condition[1])
        return {row[0] for row in rows}

    def holding(token: str) -> set[str]:
        # CROSS JOIN fixes the order: from the token to its records.
        rows = connection.execute(
            "SELECT id FROM memory_tokens CROSS JOIN memories ON id = memory_id "
            f"WHERE token = ? AND {corpus.sql}",
            (token, *corpus.parameters),
        )
        return {row[0] for row in rows}

    return {token: holding(token) for token in tokenize(query)[:MAX_TERMS]} | {
        text: ids(corpus & mentions(text)) for text in fragments(query)[:MAX_TERMS]
    }


def _latest(connection: Connection, condition: Where, time: str, limit: int) -> list[Record]:
    return list(read_records(connection, condition, f"ORDER BY {time} DESC, id LIMIT {limit:.0f}"))


def _nearest(
    connection: Connection, corpus: Where, query: Embedding, limit: int
) -> list[tuple[Record, float]]:
    embedded = corpus & where("embedding IS NOT NULL AND embedding_model = ?", query.model)
    rows = connection.execute(
        f"SELECT id, embedding FROM memories WHERE {embedded.sql}", embedded.parameters
    )
    vector = query.vector
    distances = ((-cosine(vector, array("f", b[: len(b) // 4 * 4]).tolist()), id) for id, b in rows)
    best = heapq.nsmallest(limit, distances)
    chosen = where(f"id {IN_LIST}", dump_json([id for _, id in best]))
    records = {record.id: record for record in read_records(connection, chosen)}
    return [(records[id], -distance) for distance, id in best]
