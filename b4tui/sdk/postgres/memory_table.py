"""The table `b4tui_memories`: conditions on it, and whole rows in and out of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.rows import RECORD_COLUMNS, Row
from b4tui.core.memory.search.conditions import EVENT_TIME, Where, folded, optional, where
from b4tui.sdk.postgres.database import Schema
from b4tui.sdk.postgres.pool import Connection

# The embedding is a plain array, so the table needs no extension. "C" sorts as Python does.
# The columns after `tokens` are derived from the others, for searching.
SCHEMA = Schema(
    "b4tui_memories_migrations",
    [
        """CREATE TABLE b4tui_memories (
            id text COLLATE "C" PRIMARY KEY,
            kind text NOT NULL,
            namespace text COLLATE "C" NOT NULL,
            content text NOT NULL,
            data text NOT NULL,
            source text NOT NULL,
            confidence double precision NOT NULL,
            tags text NOT NULL,
            status text NOT NULL,
            supersedes text,
            created_at text COLLATE "C" NOT NULL,
            updated_at text COLLATE "C" NOT NULL,
            effective_at text COLLATE "C",
            expires_at text COLLATE "C",
            embedding real[],
            embedding_model text,
            tokens text[] NOT NULL,
            source_type text NOT NULL,
            tag_list text[] NOT NULL,
            folded_text text NOT NULL,
            comparable boolean NOT NULL
        );
        CREATE INDEX ON b4tui_memories (namespace, status, updated_at DESC, id);
        CREATE INDEX ON b4tui_memories (updated_at DESC, id);
        CREATE INDEX ON b4tui_memories (created_at DESC) WHERE status = 'candidate'"""
    ],
)

_COLUMNS = (*Row._fields, "source_type", "tag_list", "folded_text", "comparable")
_UPSERT = (
    f"INSERT INTO b4tui_memories ({', '.join(_COLUMNS)}) "
    f"VALUES ({', '.join(['%s'] * len(_COLUMNS))}) ON CONFLICT (id) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[1:])
)


def under(namespace_prefix: str) -> Where:
    return optional("starts_with(namespace, %s)", namespace_prefix)


def within(since: str | None, until: str | None, now: str | None) -> Where:
    return (
        optional(f"{EVENT_TIME} >= %s", since)
        & optional(f"{EVENT_TIME} < %s", until)
        & optional("(expires_at IS NULL OR expires_at > %s)", now)
    )


def select(
    connection: Connection, columns: str, condition: Where, rest: str = "", *more: object
) -> list[Any]:
    """Select from the table. `more` are the parameters of `rest`."""
    sql = f"SELECT {columns} FROM b4tui_memories WHERE {condition.sql} {rest}"
    # A prepared statement's plan would not know the size of a namespace or of a list.
    parameters = (*condition.parameters, *more)
    return connection.execute(sql, parameters, binary=True, prepare=False).fetchall()


def count_records(connection: Connection, condition: Where) -> int:
    return int(select(connection, "count(*)", condition)[0][0])


def read_records(
    connection: Connection, condition: Where, rest: str = "", *more: object
) -> list[Record]:
    rows = select(connection, ", ".join(RECORD_COLUMNS), condition, rest, *more)
    return [Row(*row).record for row in rows]


def read_rows(connection: Connection, ids: Collection[str]) -> dict[str, Row]:
    rows = select(connection, ", ".join(Row._fields), where("id = ANY(%s)", list(ids)))
    return {
        columns[0]: Row._make((*columns, _packed(vector), model, tuple(tokens)))
        for *columns, vector, model, tokens in rows
    }


def write_rows(connection: Connection, rows: Iterable[Row]) -> None:
    connection.cursor().executemany(_UPSERT, map(_values, rows))


def comparable(vector: Collection[float]) -> bool:
    """Whether pgvector, whose sums are of single precision, can measure an angle to it."""
    return len(vector) <= 16_000 and 1e-30 < sum(value * value for value in vector) < 1e30


def _values(row: Row) -> tuple[object, ...]:
    record, vector = row.record, row.embedded and list(row.embedded.vector)
    texts = _strings([record.content, record.tags, record.data])
    return (
        *row[: len(RECORD_COLUMNS)],
        *(vector, row.embedding_model, list(row.tokens)),
        record.source.type,
        list(record.tags),
        # Only words that are not ASCII are looked for as text. Postgres would fold by its locale.
        "\n".join(folded(text) for text in texts if not text.isascii()),
        comparable(vector or ()),
    )


def _packed(vector: list[float] | None) -> bytes | None:
    return None if vector is None else Embedding.of(vector, "").packed


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
