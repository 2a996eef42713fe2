"""A memory record, and its JSON form."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from b4tui.core.text.json_text import JsonObject

KINDS = ("semantic", "episodic", "reflection", "procedural")
STATUSES = ("candidate", "active", "superseded")
SOURCE_TYPES = ("run", "user", "tool", "eval", "human")


class Source(NamedTuple):
    type: str
    id: str


@dataclass(frozen=True, slots=True)
class Record:
    """One memory. Its times are text in the form `2026-01-02T03:04:05.678Z`."""

    id: str
    kind: str
    namespace: str
    content: str
    data: JsonObject
    source: Source
    confidence: float
    tags: tuple[str, ...]
    status: str
    created_at: str
    updated_at: str
    supersedes: tuple[str, ...] = ()
    effective_at: str | None = None
    expires_at: str | None = None

    @property
    def event_time(self) -> str:
        return self.effective_at or self.created_at

    @property
    def derived_from(self) -> tuple[str, ...]:
        """The ids that a summary or an insight was made from."""
        ids = self.data.get("derivedFrom")
        return tuple(id for id in ids if isinstance(id, str)) if isinstance(ids, list) else ()

    @property
    def thread_id(self) -> str | None:
        """The thread of the run that an episode records."""
        named = self.data.get("threadId")
        return named if self.kind == "episodic" and isinstance(named, str) else None

    def expired(self, now: str) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def to_json(self) -> JsonObject:
        """Under B4's field names, with absent fields left out."""
        fields = {
            "id": self.id,
            "kind": self.kind,
            "namespace": self.namespace,
            "content": self.content,
            "data": self.data,
            "source": self.source._asdict(),
            "confidence": self.confidence,
            "tags": list(self.tags),
            "status": self.status,
            "supersedes": list(self.supersedes) or None,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
            "effectiveAt": self.effective_at,
            "expiresAt": self.expires_at,
        }
        return {name: value for name, value in fields.items() if value is not None}

    @classmethod
    def from_json(cls, fields: JsonObject) -> Record:
        """Read what a store or a runtime gave. What a person wrote goes through `checked`."""
        return cls(
            fields["id"],
            fields["kind"],
            fields["namespace"],
            fields["content"],
            fields["data"],
            Source(fields["source"]["type"], fields["source"]["id"]),
            fields["confidence"],
            tuple(fields["tags"]),
            fields["status"],
            fields["createdAt"],
            fields["updatedAt"],
            tuple(fields.get("supersedes") or ()),
            fields.get("effectiveAt"),
            fields.get("expiresAt"),
        )


@dataclass(frozen=True)
class Embedding:
    """A vector at the precision that is stored, and the id of the embedder that made it."""

    packed: bytes
    model: str

    @classmethod
    def of(cls, vector: Sequence[float], model: str) -> Embedding:
        return cls(struct.pack(f"{len(vector)}f", *vector), model)

    @property
    def vector(self) -> tuple[float, ...]:
        return struct.unpack_from(f"{len(self.packed) // 4}f", self.packed)


def by_id(records: Iterable[Record]) -> list[Record]:
    """Records by id. That order settles every tie, so the other sorts start from it."""
    return sorted(records, key=lambda record: record.id)


def last_updated_first(records: Iterable[Record]) -> list[Record]:
    return sorted(by_id(records), key=lambda record: record.updated_at, reverse=True)


def oldest_first(records: Iterable[Record]) -> list[Record]:
    """Records in the order of approval, so that the latest fact on a subject stays active."""
    return sorted(records, key=lambda record: (record.created_at, record.id))


def in_event_order(records: Iterable[Record], *, newest_first: bool = False) -> list[Record]:
    return sorted(by_id(records), key=lambda record: record.event_time, reverse=newest_first)
