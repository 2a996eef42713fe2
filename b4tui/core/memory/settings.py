"""Memory's settings: the keys of the config's `memory` block, with their defaults and meanings.

They are dataclasses because the `memory` commands must start without pydantic. The model that
validates the block is derived from them, in `core/config/model.py`.
"""

from __future__ import annotations

from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal

from b4tui.core.memory.b4_formats.times import DAY_MS
from b4tui.core.text.json_text import JsonObject

_DIVISORS = ("recency_half_life_ms",)


def _key(default: Any, meaning: str, *, positive: bool = False) -> Any:
    """One setting. No number may be negative, and a `positive` one is whole and above zero."""
    return field(default=default, metadata={"meaning": meaning, "positive": positive})


@dataclass(frozen=True)
class RecallWeights:
    relevance: float = _key(0.6, "The part that shared words play in a keyword score.")
    recency: float = _key(0.3, "The part that age plays in it.")
    confidence: float = _key(0.1, "The part that a record's confidence plays in it.")


@dataclass(frozen=True)
class Recall:
    weights: RecallWeights = RecallWeights()
    recency_half_life_ms: float = _key(
        14 * DAY_MS, "The age at which recency counts half.", positive=True
    )
    candidate_pool: int = _key(
        256, "How many of the latest matching records are ranked.", positive=True
    )


@dataclass(frozen=True)
class VectorWeights:
    keyword: float = _key(1, "The weight of the keyword rank in a hybrid score.")
    vector: float = _key(1, "The weight of the vector rank in it.")


@dataclass(frozen=True)
class Vector:
    weights: VectorWeights = VectorWeights()
    rrf_k: float = _key(
        60, "Added to each rank. A larger number evens the ranks out.", positive=True
    )
    vector_k: int = _key(64, "How many of the nearest records are ranked.", positive=True)
    recency_weight: float = _key(0.3, "How much being recent lifts a hybrid score.")
    confidence_weight: float = _key(0.1, "How much confidence lifts it.")


@dataclass(frozen=True)
class Episodes:
    enabled: bool = _key(False, "Whether each finished run leaves a record, with no review.")
    ttl_ms: int = _key(30 * DAY_MS, "How long an episode lasts.", positive=True)
    cap: int = _key(500, "The most episodes that a namespace keeps.")
    include_failed_runs: bool = _key(True, "Whether failed runs leave one too.")
    embed: bool = _key(False, "Has no effect: episodes are never embedded.")


@dataclass(frozen=True)
class Retry:
    max_attempts: int = _key(3, "Tries for each call, the first included.", positive=True)


@dataclass(frozen=True)
class Consolidate:
    older_than_ms: int = _key(7 * DAY_MS, "The age at which an episode may be summed up.")
    min_batch_size: int = _key(5, "A week with fewer episodes is left alone.", positive=True)
    max_batch_size: int = _key(50, "The most episodes in one summary.", positive=True)
    ttl_ms: int | None = _key(
        None, "How long a summary lasts. Without it, for good.", positive=True
    )
    source_ttl_ms: int = _key(
        7 * DAY_MS, "How long episodes last once they are summed up.", positive=True
    )


@dataclass(frozen=True)
class Reflect:
    min_new_records: int = _key(10, "How many new records a reflection waits for.")
    max_records: int = _key(100, "The most records that it reads, newest first.", positive=True)
    writes: Literal["candidate", "auto"] = _key(
        "candidate", "Whether insights wait for review (candidate) or not (auto)."
    )


@dataclass(frozen=True)
class Distill:
    model: str = _key("gpt-5-mini", "The model of memory consolidate and memory reflect.")
    provider: str | None = _key(None, "Its provider, where its name does not tell.")
    max_batches: int = _key(5, "The most model calls that one command makes.", positive=True)
    retry: Retry = Retry()
    consolidate: Consolidate = Consolidate()
    reflect: Reflect = Reflect()


@dataclass(frozen=True)
class Settings:
    """The `memory` block, less its live objects. A store ranks by `recall` and `vector`."""

    writes: Literal["off", "candidate", "auto", "ask"] = _key(
        "candidate",
        "What remember does: nothing (off), propose (candidate), write (auto), or ask before "
        "replacing (ask).",
    )
    index_max_entries: int = _key(20, "How many of the latest memories the system prompt lists.")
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
    for key in fields(defaults):
        value: Any = block.get(camel_case(key.name))
        if is_dataclass(key.default) and isinstance(value, dict):
            given[key.name] = _overlay(key.default, value)
        elif _fits(key, value):
            given[key.name] = int(value) if key.type == "int" else value
    return replace(defaults, **given)


def _fits(key: Field[Any], value: Any) -> bool:
    """Whether a value is usable. This is laxer than validation, since B4 runs with more."""
    if str(key.type).startswith(("int", "float")):
        return type(value) in (int, float) and (value > 0 if key.name in _DIVISORS else value >= 0)
    return type(value) is (str if key.default is None else type(key.default))
