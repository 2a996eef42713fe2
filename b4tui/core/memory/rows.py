"""A record exactly as it is stored, so that it can be put back byte for byte."""

from __future__ import annotations

import base64
import json
from typing import NamedTuple

from b4tui.core.errors import StoreError
from b4tui.core.memory.b4_formats.javascript import stringify
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.search.keywords import searchable_text, tokenize
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject, dump_json


class Row(NamedTuple):
    """The columns of `memories` in their order, then the record's `memory_tokens`."""

    id: str
    kind: str
    namespace: str
    content: str
    data: str
    source: str
    confidence: float
    tags: str
    status: str
    supersedes: str | None
    created_at: str
    updated_at: str
    effective_at: str | None
    expires_at: str | None
    embedding: bytes | None = None
    embedding_model: str | None = None
    tokens: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Record, embedding: Embedding | None = None) -> Row:
        return cls(
            well_formed(record.id),
            record.kind,
            well_formed(record.namespace),
            well_formed(record.content),
            stringify(record.data),
            dump_json(record.source._asdict()),
            float(record.confidence),
            dump_json(record.tags),
            record.status,
            dump_json(record.supersedes) if record.supersedes else None,
            record.created_at,
            record.updated_at,
            record.effective_at,
            record.expires_at,
            embedding.packed if embedding else None,
            embedding.model if embedding else None,
            tuple(sorted(tokenize(searchable_text(record)))),
        )

    @property
    def record(self) -> Record:
        try:
            source = json.loads(self.source)
            return Record(
                self.id,
                self.kind,
                self.namespace,
                self.content,
                dict(json.loads(self.data)),
                Source(source["type"], source["id"]),
                self.confidence,
                tuple(json.loads(self.tags)),
                self.status,
                self.created_at,
                self.updated_at,
                tuple(json.loads(self.supersedes)) if self.supersedes else (),
                self.effective_at,
                self.expires_at,
            )
        except (ValueError, TypeError, KeyError) as error:
            raise StoreError(
                f"The memory {self.id} is damaged ({error}). Remove it with `b4tui memory forget`."
            ) from error

    @property
    def readable(self) -> bool:
        try:
            return bool(self.record)
        except StoreError:
            return False

    @property
    def embedded(self) -> Embedding | None:
        return Embedding(self.embedding, self.embedding_model or "") if self.embedding else None

    def to_json(self) -> JsonObject:
        packed = None if self.embedding is None else base64.b64encode(self.embedding).decode()
        return {**self._asdict(), "embedding": packed, "tokens": list(self.tokens)}

    @classmethod
    def from_json(cls, fields: JsonObject) -> Row:
        packed = None if fields["embedding"] is None else base64.b64decode(fields["embedding"])
        return cls(**fields)._replace(embedding=packed, tokens=tuple(fields["tokens"]))


RECORD_COLUMNS = Row._fields[: Row._fields.index("embedding")]
