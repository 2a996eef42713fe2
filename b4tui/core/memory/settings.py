"""The config's `memory` block as plain values, for code that must start without pydantic."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from b4tui.core.memory.b4_formats.times import DAY_MS
from b4tui.core.text.json_text import JsonObject

_DIVISORS = ("recency_half_life_ms",)


@dataclass(frozen=True)
class RecallWeights:
    relevance: float = 0.6
    recency: float = 0.3
    confidence: float = 0.1


@dataclass(frozen=True)
class Recall:
    weights: RecallWeights = RecallWeights()
    recency_half_life_ms: float = 14 * DAY_MS
    candidate_pool: int = 256


@dataclass(frozen=True)
class VectorWeights:
    keyword: float = 1
    vector: float = 1


@dataclass(frozen=True)
class Vector:
    weights: VectorWeights = VectorWeights()
    rrf_k: float = 60
    vector_k: int = 64
    recency_weight: float = 0.3
    confidence_weight: float = 0.1


@dataclass(frozen=True)
class Episodes:
    enabled: bool = False
    ttl_ms: int = 30 * DAY_MS
    cap: int = 500
    include_failed_runs: bool = True


@dataclass(frozen=True)
class Consolidate:
    older_than_ms: int = 7 * DAY_MS
    min_batch_size: int = 5
    max_batch_size: int = 50
    ttl_ms: int | None = None
    source_ttl_ms: int = 7 * DAY_MS


@dataclass(frozen=True)
class Reflect:
    min_new_records: int = 10
    max_records: int = 100
    writes: str = "candidate"


@dataclass(frozen=True)
class Distill:
    max_batches: int = 5
    consolidate: Consolidate = Consolidate()
    reflect: Reflect = Reflect()


@dataclass(frozen=True)
class Settings:
    writes: str = "candidate"
    index_max_entries: int = 20
    recall: Recall = Recall()
    vector: Vector = Vector()
    episodes: Episodes = Episodes()
    distill: Distill = Distill()

    @classmethod
    def from_json(cls, block: JsonObject | None) -> Settings:
        """Read a `memory` block, under B4's keys. What is absent or unusable has its default."""
        settings: Settings = _overlay(cls(), block or {})
        return settings


DEFAULTS = Settings()


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _overlay(defaults: Any, block: JsonObject) -> Any:
    given = {}
    for field in fields(defaults):
        default = getattr(defaults, field.name)
        value: Any = block.get(camel_case(field.name))
        if is_dataclass(default) and isinstance(value, dict):
            given[field.name] = _overlay(default, value)
        elif _fits(field.name, value, default):
            given[field.name] = int(value) if field.type == "int" else value
    return replace(defaults, **given)


def _fits(name: str, value: Any, default: Any) -> bool:
    if isinstance(default, str | bool) or is_dataclass(default):
        return type(value) is type(default)
    return type(value) in (int, float) and (value > 0 if name in _DIVISORS else value >= 0)
