"""The `memory` block."""

from __future__ import annotations

from typing import Literal

from b4tui.core.config.block import DAY_MS, ConfigBlock, Count, Instance, Positive, Weight


class RecallWeights(ConfigBlock):
    relevance: Weight = 0.6
    recency: Weight = 0.3
    confidence: Weight = 0.1


class Recall(ConfigBlock):
    weights: RecallWeights = RecallWeights()
    recency_half_life_ms: Positive = 14 * DAY_MS
    candidate_pool: Positive = 256


class VectorWeights(ConfigBlock):
    keyword: Weight = 1
    vector: Weight = 1


class Vector(ConfigBlock):
    embedder: Instance
    weights: VectorWeights = VectorWeights()
    rrf_k: Positive = 60
    vector_k: Positive = 64
    recency_weight: Weight = 0.3
    confidence_weight: Weight = 0.1


class Episodes(ConfigBlock):
    enabled: bool = False
    ttl_ms: Positive = 30 * DAY_MS
    cap: Count = 500
    include_failed_runs: bool = True
    embed: bool = False


class Retry(ConfigBlock):
    max_attempts: Positive = 3


class Consolidate(ConfigBlock):
    older_than_ms: Count = 7 * DAY_MS
    min_batch_size: Positive = 5
    max_batch_size: Positive = 50
    ttl_ms: Positive | None = None
    source_ttl_ms: Positive = 7 * DAY_MS


class Reflect(ConfigBlock):
    min_new_records: Count = 10
    max_records: Positive = 100
    writes: Literal["candidate", "auto"] = "candidate"


class Distill(ConfigBlock):
    model: str = "gpt-5-mini"
    provider: str | None = None
    max_batches: Positive = 5
    retry: Retry = Retry()
    consolidate: Consolidate = Consolidate()
    reflect: Reflect = Reflect()


class MemoryBlock(ConfigBlock):
    enabled: bool | None = None
    store: Instance = None
    writes: Literal["off", "candidate", "auto", "ask"] = "candidate"
    index_max_entries: Count = 20
    recall: Recall = Recall()
    vector: Vector | None = None
    episodes: Episodes = Episodes()
    distill: Distill = Distill()
    resolve_scope: Instance = None
