"""What `search` reads from Postgres."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from psycopg.sql import Identifier

from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.search.algorithm import Vectors
from b4tui.core.memory.search.conditions import Where, folded, optional, where
from b4tui.core.memory.store import Search
from b4tui.sdk.postgres.memory_table import comparable, count_records, read_records, select, within
from b4tui.sdk.postgres.pool import Connection

# pgvector's cosines are less exact than ours, so it picks this many times more than are wanted.
SHORTLIST_FACTOR = 2


class PostgresCorpus:
    def __init__(self, connection: Connection, search: Search) -> None:
        self._connection = connection
        self._scope = (
            where("namespace = %s AND status = %s", search.namespace, search.status)
            & optional("kind = %s", search.kind)
            & within(search.since, search.until, search.now)
        )
        self._tagged = optional("tag_list && %s", list(search.tags))

    def size(self) -> int:
        return count_records(self._connection, self._scope)

    def holders(self, tokens: Sequence[str], texts: Sequence[str]) -> dict[str, set[str]]:
        """From one pass over the corpus."""
        tests = {token: where("%s = ANY(tokens)", token) for token in tokens}
        tests |= {text: where("strpos(folded_text, %s) > 0", folded(text)) for text in texts}
        lists = ", ".join(f"array_agg(id) FILTER (WHERE {test.sql})" for test in tests.values())
        terms = (term for test in tests.values() for term in test.parameters)
        scope = Where(self._scope.sql, (*terms, *self._scope.parameters))
        [found] = select(self._connection, lists, scope)
        return {term: set(ids or ()) for term, ids in zip(tests, found, strict=True)}

    def latest(self, time: str, limit: int, among: Collection[str] | None = None) -> list[Record]:
        condition = (self._scope if among is None else _one_of(among)) & self._tagged
        return read_records(
            self._connection, condition, f"ORDER BY {time} DESC, id LIMIT %s", limit
        )

    def vectors(self, query: Embedding, wanted: int) -> Vectors:
        embedded = where("embedding IS NOT NULL AND embedding_model = %s", query.model)
        condition, vector = self._scope & self._tagged & embedded, list(query.vector)
        if not (comparable(vector) and (schema := _pgvector_schema(self._connection))):
            return select(self._connection, "id, embedding", condition)
        # What cannot be compared has a cosine of 0, which is a distance of 1.
        shortlist = (
            "ORDER BY CASE WHEN comparable AND cardinality(embedding) = %s "
            f"THEN {schema}.cosine_distance(embedding::{schema}.vector, %s::{schema}.vector) "
            "ELSE 1 END, id LIMIT %s"
        )
        given = (len(vector), vector, SHORTLIST_FACTOR * wanted)
        return select(self._connection, "id, embedding", condition, shortlist, *given)

    def records(self, ids: Collection[str]) -> Iterable[Record]:
        return read_records(self._connection, _one_of(ids))


def _one_of(ids: Collection[str]) -> Where:
    return where("id = ANY(%s)", list(ids))


def _pgvector_schema(connection: Connection) -> str | None:
    """Its name as SQL. Hosted servers keep extensions in a schema that is off the search path."""
    row = connection.execute(
        "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace "
        "WHERE extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')"
    ).fetchone()
    return Identifier(row[0]).as_string(connection).replace("%", "%%") if row else None
