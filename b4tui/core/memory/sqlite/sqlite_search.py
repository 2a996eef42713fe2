"""What `search` reads from B4's tables."""

from __future__ import annotations

from array import array
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import or_
from sqlite3 import Connection

from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.search.algorithm import Vectors
from b4tui.core.memory.search.conditions import (
    IN_LIST,
    Where,
    has_tag,
    mentions,
    optional,
    where,
    within,
)
from b4tui.core.memory.sqlite.tables import count_records, has_embeddings, read_records
from b4tui.core.memory.store import Search
from b4tui.core.text.json_text import dump_json


class SqliteCorpus:
    def __init__(self, connection: Connection, search: Search) -> None:
        self._connection = connection
        self._scope = (
            where("namespace = ? AND status = ?", search.namespace, search.status)
            & optional("+kind = ?", search.kind)
            & within(search.since, search.until, search.now)
        )
        self._tagged = reduce(or_, map(has_tag, search.tags)) if search.tags else Where()

    def size(self) -> int:
        return count_records(self._connection, self._scope)

    def holders(self, tokens: Sequence[str], texts: Sequence[str]) -> dict[str, set[str]]:
        def ids(tables: str, condition: Where) -> set[str]:
            sql = f"SELECT id FROM {tables} WHERE {condition.sql}"
            return {row[0] for row in self._connection.execute(sql, condition.parameters)}

        # CROSS JOIN fixes the order: from the token to its records.
        indexed = "memory_tokens CROSS JOIN memories ON id = memory_id"
        by_token = {t: ids(indexed, where("token = ?", t) & self._scope) for t in tokens}
        return by_token | {text: ids("memories", self._scope & mentions(text)) for text in texts}

    def latest(self, time: str, limit: int, among: Collection[str] | None = None) -> list[Record]:
        condition = (self._scope if among is None else _one_of(among)) & self._tagged
        order = f"ORDER BY {time} DESC, id LIMIT {limit:.0f}"
        return list(read_records(self._connection, condition, order))

    def vectors(self, query: Embedding, wanted: int) -> Vectors | None:
        if not has_embeddings(self._connection):
            return None
        embedded = where("embedding IS NOT NULL AND embedding_model = ?", query.model)
        sql, parameters = self._scope & self._tagged & embedded
        rows = self._connection.execute(
            f"SELECT id, embedding FROM memories WHERE {sql}", parameters
        )
        return ((id, array("f", b[: len(b) // 4 * 4]).tolist()) for id, b in rows)

    def records(self, ids: Collection[str]) -> Iterable[Record]:
        return read_records(self._connection, _one_of(ids))


def _one_of(ids: Collection[str]) -> Where:
    return where(f"id {IN_LIST}", dump_json(list(ids)))
