"""The steps of a search, which every store shares. The store supplies the records."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.search.conditions import EVENT_TIME
from b4tui.core.memory.search.keywords import fragments, tokenize
from b4tui.core.memory.search.ranking import Matches, Scored, cosine, rank_by_keyword, rank_hybrid
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.store import Search

MAX_TERMS = 200
"""A longer query is ranked by its first terms."""

Vectors = Iterable[tuple[str, Sequence[float]]]


class Corpus(Protocol):
    """The records that one search may see.

    Its tags choose among the results before the limit does, and leave the scores alone. So they
    narrow `latest` and `vectors` only.
    """

    def size(self) -> int: ...

    def holders(self, tokens: Sequence[str], texts: Sequence[str]) -> dict[str, set[str]]:
        """For each token and each text, the ids of the records that have it."""

    def latest(self, time: str, limit: int, among: Collection[str] | None = None) -> list[Record]:
        """The newest records by `time`, which is an SQL expression."""

    def vectors(self, query: Embedding, wanted: int) -> Vectors | None:
        """(id, vector) pairs that include the `wanted` nearest. None if it can hold no vector."""

    def records(self, ids: Collection[str]) -> Iterable[Record]: ...


def explain(corpus: Corpus, search: Search, settings: Settings) -> list[Scored]:
    limit = max(search.limit, 0)
    tokens, texts = tokenize(search.query)[:MAX_TERMS], fragments(search.query)[:MAX_TERMS]
    if not (tokens or texts):
        newest = EVENT_TIME if search.since or search.until else "updated_at"
        return [Scored(record) for record in corpus.latest(newest, limit)]
    holders = corpus.holders(tokens, texts)
    matching = set().union(*holders.values())
    pool = corpus.latest("updated_at", settings.recall.candidate_pool, matching)
    matches = Matches(corpus.size(), holders, pool)
    query = search.embedding
    if query is None or (nearest := _nearest(corpus, query, settings.vector.vector_k)) is None:
        return rank_by_keyword(matches, search.now, settings.recall)[:limit]
    return rank_hybrid(matches, nearest, search.now, settings.recall, settings.vector)[:limit]


def _nearest(corpus: Corpus, query: Embedding, limit: int) -> list[tuple[Record, float]] | None:
    if (vectors := corpus.vectors(query, limit)) is None:
        return None
    vector = query.vector
    best = heapq.nsmallest(limit, ((-cosine(vector, other), id) for id, other in vectors))
    records = {record.id: record for record in corpus.records([id for _, id in best])}
    return [(records[id], -distance) for distance, id in best]
