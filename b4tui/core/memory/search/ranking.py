"""B4's keyword and hybrid scores, with the parts that they are made of. A store finds the pool."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import mul

from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.records import Record
from b4tui.core.memory.settings import Recall, Vector, camel_case
from b4tui.core.text.json_text import JsonObject


@dataclass(frozen=True)
class Scored:
    """A record with its score and the score's parts. With no query there is no score."""

    record: Record
    score: float | None = None
    relevance: float = 0
    recency: float = 0
    matched: tuple[str, ...] = ()
    keyword_rank: int | None = None
    vector_rank: int | None = None
    similarity: float | None = None

    def to_json(self) -> JsonObject:
        fields = {camel_case(name): value for name, value in vars(self).items()}
        return fields | {"record": self.record.to_json()}


@dataclass(frozen=True)
class Matches:
    weights: Mapping[str, float]
    """For each term of the query, its `rarity`."""
    holders: Mapping[str, Collection[str]]
    """For each term, the ids that have it, of the records to be ranked."""
    pool: Sequence[Record]
    """The `candidate_pool` most recently updated records that have any term."""


def rarity(holders: int, corpus_size: int) -> float:
    """A term's inverse document frequency."""
    return math.log(1 + (corpus_size - holders + 0.5) / (holders + 0.5))


def rank_by_keyword(matches: Matches, now: str | None, settings: Recall) -> list[Scored]:
    weights = settings.weights
    return _best_first(
        replace(
            scored,
            score=weights.relevance * scored.relevance
            + weights.recency * scored.recency
            + weights.confidence * _confidence(scored.record),
        )
        for scored in _measured(matches, matches.pool, now, settings)
    )


def rank_hybrid(
    matches: Matches,
    nearest: Sequence[tuple[Record, float]],
    now: str | None,
    recall: Recall,
    vector: Vector,
) -> list[Scored]:
    """Merge the keyword ranking with `nearest`: the top `vector_k` records and their cosines."""
    records = {r.id: r for r in (*matches.pool, *(record for record, _ in nearest))}
    measured = _measured(matches, list(records.values()), now, recall)
    by_relevance = _best_first(replace(s, score=s.relevance) for s in measured[: len(matches.pool)])
    keyword_ranks = {s.record.id: rank for rank, s in enumerate(by_relevance, 1)}
    neighbours = {r.id: (rank, similarity) for rank, (r, similarity) in enumerate(nearest, 1)}

    def fused(scored: Scored) -> Scored:
        keyword_rank = keyword_ranks.get(scored.record.id)
        vector_rank, similarity = neighbours.get(scored.record.id, (None, None))
        ranks = (vector.weights.keyword, keyword_rank), (vector.weights.vector, vector_rank)
        base = sum(weight / (vector.rrf_k + rank) for weight, rank in ranks if rank)
        boost = (
            1
            + vector.recency_weight * scored.recency
            + vector.confidence_weight * _confidence(scored.record)
        )
        return replace(
            scored,
            score=base * boost,
            keyword_rank=keyword_rank,
            vector_rank=vector_rank,
            similarity=similarity,
        )

    return _best_first(map(fused, measured))


def cosine(first: Sequence[float], second: Sequence[float]) -> float:
    norms = math.hypot(*first) * math.hypot(*second)
    if len(first) != len(second) or not norms or not math.isfinite(norms):
        return 0
    product: float = sum(map(mul, first, second))
    return product / norms


def _measured(
    matches: Matches, records: Sequence[Record], now: str | None, settings: Recall
) -> list[Scored]:
    idf = matches.weights
    whole = sum(idf.values())
    present = now or max((record.updated_at for record in records), default="")

    def measure(record: Record) -> Scored:
        matched = tuple(term for term, ids in matches.holders.items() if record.id in ids)
        recency = 2 ** (-_age_ms(record, present) / settings.recency_half_life_ms)
        return Scored(record, None, sum(idf[term] for term in matched) / whole, recency, matched)

    return [measure(record) for record in records]


def _age_ms(record: Record, now: str) -> float:
    try:
        return max(0, times.elapsed_ms(record.updated_at, now))
    except ValueError:
        return 0


def _confidence(record: Record) -> float:
    return min(max(record.confidence, 0), 1)


def _best_first(scored: Iterable[Scored]) -> list[Scored]:
    by_id = sorted(scored, key=lambda s: s.record.id)
    return sorted(by_id, key=lambda s: (s.score, s.record.updated_at), reverse=True)
