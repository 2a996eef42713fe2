"""A store that is reached by B4's method names, with JSON for arguments and results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from b4tui.core.memory.changes import Change, ConflictError, Lookup
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.rows import Row
from b4tui.core.memory.settings import camel_case
from b4tui.core.memory.store import Browse, Page, Pruned, Search
from b4tui.core.text.json_text import JsonObject


class JsonStore:
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def put(self, record: Record, embedding: Embedding | None = None) -> None:
        options = embedding and {"embedding": embedding.vector, "embeddingModel": embedding.model}
        self._call("put", record.to_json(), *([options] if options else []))

    def get(self, id: str) -> Record | None:
        found = self._call("get", id)
        return Record.from_json(found) if found else None

    def search(self, query: Search) -> list[Record]:
        fields = {**vars(query), "embedding": None}
        if query.embedding:
            fields["query_embedding"] = query.embedding.vector
            fields["embedder_id"] = query.embedding.model
        return [Record.from_json(found) for found in self._call("search", _given(fields))]

    def update(self, id: str, patch: Mapping[str, Any]) -> None:
        fields = {
            camel_case(name): value._asdict() if isinstance(value, Source) else value
            for name, value in patch.items()
        }
        self._call("update", id, fields)

    def supersede(self, id: str, by_id: str) -> None:
        self._call("supersede", id, by_id)

    def delete(self, id: str) -> None:
        self._call("delete", id)

    def list_candidates(self, prefix: str = "") -> list[Record]:
        return [Record.from_json(found) for found in self._call("listCandidates", prefix)]

    def browse(self, query: Browse) -> Page:
        page = self._call("browse", _given(vars(query)))
        return Page([Record.from_json(found) for found in page["records"]], page["total"])

    def stats(self, namespace_prefix: str = "") -> JsonObject:
        return dict(self._call("stats", _given({"namespace_prefix": namespace_prefix})))

    def prune(self, now: str, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        options = _given({"now": now, "namespace_prefix": namespace_prefix, "cap": cap})
        counts = self._call("prune", options)
        return Pruned(counts["deletedExpired"], counts["deletedOverCap"])


class JsonTransactionalStore(JsonStore):
    """A `JsonStore` that is also a `TransactionalStore`, as the Postgres store is."""

    METHODS = ("rows", "find", "apply")

    def rows(self, ids: Collection[str]) -> dict[str, Row]:
        return {row.id: row for row in map(Row.from_json, self._call("rows", list(ids)))}

    def find(self, lookup: Lookup) -> list[Record]:
        found = self._call("find", vars(lookup) | {"values": list(lookup.values)})
        return [Record.from_json(fields) for fields in found]

    def apply(self, change: Change) -> None:
        pairs = Change(change.before, {**change.before, **change.after}).to_json()
        if not self._call("apply", pairs, list(change.after)):
            raise ConflictError


def _given(fields: Mapping[str, Any]) -> JsonObject:
    return {camel_case(name): v for name, v in fields.items() if v not in (None, "", ())}
