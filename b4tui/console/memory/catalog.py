"""Reading records by query, straight from B4's tables: there is no index of ours to go stale."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from b4tui.console.memory.query import CHOICES, Query
from b4tui.core.errors import StoreError
from b4tui.core.memory.records import Record
from b4tui.core.memory.rows import RECORD_COLUMNS, Row
from b4tui.core.memory.search.conditions import IN_LIST, SOURCE_TYPE, Where, where
from b4tui.core.memory.sqlite.tables import stored_columns
from b4tui.core.text.json_text import dump_json

MAX_LINKS = 200
MAX_FACET_VALUES = 1_000
PERIODS = ("-24h", "-7d", "-30d")


class RecordLink(NamedTuple):
    relation: str
    id: str
    record: Record | None
    """None if it has been deleted."""


class Facet(NamedTuple):
    field: str
    value: str
    records: int


class Catalog:
    """One snapshot of the store. It names a record by rowid, which lasts until a change."""

    def __init__(self, connection: Connection, now: str) -> None:
        self._connection = connection
        self._now = now

    def order(self, query: Query, limit: int = -1) -> Sequence[int]:
        condition, order = query.condition(self._now), query.order
        # As one text, because a Python row for each of 100,000 would take longer than the sort.
        [text] = self._connection.execute(
            f"SELECT json_group_array(rowid) FROM (SELECT rowid FROM {_table(query, limit)} "
            f"WHERE {condition.sql} ORDER BY {order.sql} LIMIT {limit:d})",
            (*condition.parameters, *order.parameters),
        ).fetchone()
        return array("q", json.loads(text))

    def at(self, rowids: Sequence[int]) -> dict[int, Record]:
        return dict(self._select(where(f"rowid {IN_LIST}", dump_json(list(rowids)))))

    def records(self, query: Query, limit: int = -1) -> list[Record]:
        order = self.order(query, limit)
        found = self.at(order)
        return [found[rowid] for rowid in order]

    def rows(self, query: Query) -> Iterator[Row]:
        """The rows that a query finds, oldest first, with their embeddings."""
        sql, parameters = query.condition(self._now)
        columns = ", ".join(stored_columns(self._connection))
        select = f"SELECT {columns} FROM memories WHERE {sql} ORDER BY created_at, id"
        return (Row(*row) for row in self._connection.execute(select, parameters))

    def matching(self, condition: Where) -> list[Record]:
        return [record for _, record in self._select(condition)]

    def counts(self, field: str, query: Query) -> dict[str, int]:
        """The number of records with each value of a field, commonest first."""
        sql, parameters = query.condition(self._now)
        table = f"(SELECT * FROM memories WHERE {sql})"
        column = SOURCE_TYPE if field == "source" else field
        if field == "tag":
            table, column = f"{table}, json_each(iif(json_valid(tags), tags, '[]'))", "atom"
        select = f"SELECT {column}, count(*) FROM {table} GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(self._connection.execute(f"{select} LIMIT {MAX_FACET_VALUES}", parameters))

    def facets(self, query: Query) -> list[Facet]:
        """How many records each choice would show, with the other fields' filters kept."""
        found = []
        for field in ("status", "kind", "source", "time", "expiry", "namespace", "tag"):
            others = query.without(field)
            if field in ("time", "expiry"):
                counts = self._count_each(field, CHOICES.get(field, PERIODS), others)
            else:
                counts = self.counts(field, others)
            counts |= {value: 0 for value in query.values(field) if value not in counts}
            found += [Facet(field, str(value), count) for value, count in counts.items()]
        return found

    def links(self, record: Record) -> list[RecordLink]:
        """The links to and from a record. Those that lead to it are all in its own namespace."""
        named = [
            *(("replaces", id) for id in record.supersedes),
            *(("made from", id) for id in record.derived_from[:MAX_LINKS]),
        ]
        wanted = where(f"id {IN_LIST}", dump_json([id for _, id in named]))
        known = {other.id: other for other in self.matching(wanted)}
        links = [RecordLink(relation, id, known.get(id)) for relation, id in named]
        quoted = dump_json(record.id)
        naming = "namespace = ? AND (instr(supersedes, ?) OR kind != 'semantic' AND instr(data, ?))"
        for other in self.matching(where(naming, record.namespace, quoted, quoted))[:MAX_LINKS]:
            if record.id in other.supersedes:
                links.insert(0, RecordLink("replaced by", other.id, other))
            elif record.id in other.derived_from:
                links.append(RecordLink("source of", other.id, other))
        return links

    def _count_each(self, field: str, values: Sequence[str], query: Query) -> dict[str, int]:
        choices = [Query().toggled(field, value).condition(self._now) for value in values]
        condition = query.condition(self._now)
        columns = ", ".join(f"count(*) FILTER (WHERE {choice.sql})" for choice in choices)
        counts = self._connection.execute(
            f"SELECT {columns} FROM memories WHERE {condition.sql}",
            [value for part in (*choices, condition) for value in part.parameters],
        )
        return dict(zip(values, counts.fetchone(), strict=True))

    def _select(self, condition: Where) -> Iterator[tuple[int, Record]]:
        select = f"SELECT rowid, {', '.join(RECORD_COLUMNS)} FROM memories WHERE {condition.sql}"
        for rowid, *columns in self._connection.execute(select, condition.parameters):
            yield rowid, _readable(Row(*columns))


def _table(query: Query, limit: int) -> str:
    """The table to select from. A broad query is quicker as a scan than through an index."""
    narrow = query.values("id") or query.values("namespace") or not query.terms
    return "memories" if narrow or (limit > 0 and not query.words) else "memories NOT INDEXED"


def _readable(row: Row) -> Record:
    """A row's record, or a placeholder for a damaged one, so that it can be seen and forgotten."""
    try:
        return row.record
    except StoreError:
        source = dump_json({"type": "damaged", "id": ""})
        return row._replace(data="{}", source=source, tags="[]", supersedes=None).record
