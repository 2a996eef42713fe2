"""The steps of a search, which every store shares. The store supplies the records."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.search.conditions import EVENT_TIME
from b4tui.core.memory.search.keywords import fragments, tokenize
from b4tui.core.memory.search.ranking import (
    Matches,
    Scored,
    cosine,
    rank_by_keyword,
    rank_hybrid,
    rarity,
)
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.store import Search

MAX_TERMS = 200
"""A longer query is ranked by its first terms."""

Vectors = Iterable[tuple[str, Sequence[float]]]


class Terms(NamedTuple):
    """What a query looks for: stored tokens, and texts that only a record's own text has."""

    tokens: Sequence[str]
    texts: Sequence[str]


class Corpus(Protocol):
    """The records that one search may see.

    Its tags choose among the results before the limit does, and leave the scores alone. So they
    narrow `latest`, `matching` and `vectors` only.
    """

    def latest(self, time: str, limit: int) -> list[Record]:
        """The newest records by `time`, which is an SQL expression."""

    def matching(self, terms: Terms, limit: int) -> list[Record]:
        """The most recently updated records that have any of the terms."""

    def holders(self, terms: Terms, among: Collection[str]) -> Mapping[str, Collection[str]]:
        """For each term, those of the ids whose record has it."""

    def counts(self, terms: Terms) -> tuple[int, Mapping[str, int]]:
        """How many records there are, and how many have each term."""

    def vectors(self, query: Embedding, wanted: int) -> Vectors | None:
        """(id, vector) pairs that include the `wanted` nearest. None if it can hold no vector."""

    def records(self, ids: Collection[str]) -> Iterable[Record]: ...


def explain(corpus: Corpus, search: Search, settings: Settings) -> list[Scored]:
    limit = max(search.limit, 0)
    terms = Terms(tokenize(search.query)[:MAX_TERMS], fragments(search.query)[:MAX_TERMS])
    if not any(terms):
        newest = EVENT_TIME if search.since or search.until else "updated_at"
        return [Scored(record) for record in corpus.latest(newest, limit)]
    pool = corpus.matching(terms, settings.recall.candidate_pool)
    query = search.embedding
    nearest = _nearest(corpus, query, settings.vector.vector_k) if query else None
    ranked = {record.id for record in pool} | {record.id for record, _ in nearest or ()}
    holders = corpus.holders(terms, ranked)
    matches = Matches(_weights(corpus, terms, holders), holders, pool)
    if nearest is None:
        return rank_by_keyword(matches, search.now, settings.recall)[:limit]
    return rank_hybrid(matches, nearest, search.now, settings.recall, settings.vector)[:limit]


def _weights(
    corpus: Corpus, terms: Terms, holders: Mapping[str, Collection[str]]
) -> dict[str, float]:
    """Each term's rarity. That takes a pass over the corpus, so it is skipped where it cancels out.

    Relevance is a share of the query's weight, so a record with all terms or none has 1 or 0.
    """
    if len({frozenset(ids) for ids in holders.values()}) == 1:
        return dict.fromkeys(holders, 1.0)
    size, counts = corpus.counts(terms)
    return {term: rarity(counts[term], size) for term in holders}


def _nearest(corpus: Corpus, query: Embedding, limit: int) -> list[tuple[Record, float]] | None:
    if (vectors := corpus.vectors(query, limit)) is None:
        return None
    vector = query.vector
    best = heapq.nsmallest(limit, ((-cosine(vector, other), id) for id, other in vectors))
    records = {record.id: record for record in corpus.records([id for _, id in best])}
    return [(records[id], -distance) for distance, id in best]
