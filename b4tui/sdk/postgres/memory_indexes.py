"""pgvector's two ways to find the nearest memories, and the indexes that a large table gets.

They are no migration: an index needs the extension and the embedder's dimension, and takes minutes
to build. So the first search that would gain by them has them built, while reads and writes go on.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.rows import tuple_row
from psycopg.sql import Identifier

from b4tui.core.memory.search.conditions import Where
from b4tui.sdk.postgres.memory_table import select
from b4tui.sdk.postgres.pool import Connection, Pool, address_of, first_line

# The first pgvector that keeps scanning until enough records have passed a filter.
MIN_VERSION = (0, 8)
MAX_INDEXED_DIMENSIONS = 4_000
RETRY_S = 600.0
SAMPLE_EVERY = 16
# By a hash, so that records which were written together are no likelier to be in it together.
IN_SAMPLE = Where(f"mod(hashtext(id), {SAMPLE_EVERY}) = 0")

# A sort would be the planner's only other way. With no cap, a narrow filter is slow and not wrong.
_SCAN_SETTINGS = {
    "enable_sort": "off",
    "jit": "off",
    "hnsw.ef_search": "200",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.max_scan_tuples": "2147483647",
    "hnsw.scan_mem_multiplier": "16",
}
# One worker leaves the server its other cores, and needs none of a container's small /dev/shm.
_BUILD_SETTINGS = """
SET statement_timeout = 0; SET lock_timeout = 0; SET max_parallel_maintenance_workers = 0;
SELECT set_config(name, greatest(setting::int, 262144)::text, false)
FROM pg_settings WHERE name = 'maintenance_work_mem'
"""
_SAMPLE_INDEX = "b4tui_memories_sampled_tokens"
_KEYWORD_INDEXES = {
    "b4tui_memories_scope": "(namespace, status) INCLUDE (kind, expires_at)",
    "b4tui_memories_tokens": "USING gin (tokens)",
    _SAMPLE_INDEX: f"USING gin (tokens) WHERE {IN_SAMPLE.sql}",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pgvector:
    """The extension as one search finds it, for vectors of one length."""

    schema: str
    """Its schema, quoted. Hosted servers keep it off the search path."""
    version: tuple[int, ...]
    dimensions: int
    table_schema: str
    usable_indexes: Collection[str]

    @classmethod
    def find(cls, connection: Connection, dimensions: int) -> Pgvector | None:
        row = connection.execute(
            """SELECT nspname, extversion, current_schema(), ARRAY(
                SELECT relname::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
                WHERE indrelid = 'b4tui_memories'::regclass AND indisvalid
            )
            FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
            WHERE extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')"""
        ).fetchone()
        if row is None:
            return None
        schema, table_schema = (Identifier(name).as_string(connection) for name in (row[0], row[2]))
        version = tuple(map(int, row[1].split(".")[:2]))
        return cls(schema, version, dimensions, table_schema, row[3])

    @property
    def can_index(self) -> bool:
        return self.version >= MIN_VERSION and self.dimensions <= MAX_INDEXED_DIMENSIONS

    @property
    def can_sample(self) -> bool:
        return _SAMPLE_INDEX in self.usable_indexes

    @property
    def missing_indexes(self) -> dict[str, str]:
        """The definition of each index that is missing, by name."""
        key = f"({self._indexed('embedding')}) {self.schema}.halfvec_ip_ops"
        wanted = _KEYWORD_INDEXES | {self._index: f"USING hnsw ({key}) WHERE {self._fits}"}
        return {name: text for name, text in wanted.items() if name not in self.usable_indexes}

    def nearest(
        self, connection: Connection, condition: Where, vector: list[float], limit: int
    ) -> list[Any]:
        """Ids and vectors, by comparing every record. One that cannot be compared is at 90°."""
        schema = self.schema.replace("%", "%%")
        distance = f"{schema}.cosine_distance(embedding::{schema}.vector, %s::{schema}.vector)"
        order = f"ORDER BY CASE WHEN {self._fits} THEN {distance} ELSE 1 END, id LIMIT %s"
        return select(connection, "id, embedding", condition, order, vector, limit)

    def nearest_by_index(
        self, connection: Connection, condition: Where, vector: list[float], limit: int
    ) -> list[Any]:
        """Most of what `nearest` would find, or nothing while there is no index."""
        if self._index not in self.usable_indexes:
            return []
        operator = f"OPERATOR({self.schema}.<#>)"
        distance = f"{self._indexed('embedding')} {operator} {self._indexed('{}')}"
        before, _, after = distance.replace("%", "%%").rpartition("{}")
        with connection.transaction(force_rollback=True):  # That puts the settings back.
            connection.execute(
                "SELECT set_config(name, value, true) "
                "FROM unnest(%s::text[], %s::text[]) setting(name, value)",
                (list(_SCAN_SETTINGS), list(_SCAN_SETTINGS.values())),
            )
            order = f"ORDER BY {before}%s{after} LIMIT %s"
            fitting = condition & Where(self._fits)
            return select(connection, "id, embedding", fitting, order, vector, limit)

    @property
    def _index(self) -> str:
        return f"b4tui_memories_hnsw_{self.dimensions}"

    @property
    def _fits(self) -> str:
        return f"comparable AND cardinality(embedding) = {self.dimensions}"

    def _indexed(self, array: str) -> str:
        """A unit vector, whose parts all fit half precision and whose product is the cosine."""
        schema = self.schema
        return (
            f"{schema}.l2_normalize({array}::{schema}.vector)::{schema}.halfvec({self.dimensions})"
        )


class IndexBuilder:
    """Builds indexes in the background, on a connection of its own so that the pool loses none."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._building = threading.Lock()
        self._next_try: dict[int, float] = {}

    def build_missing(self, pgvector: Pgvector) -> None:
        due = time.monotonic() >= self._next_try.get(pgvector.dimensions, 0)
        if due and pgvector.missing_indexes and self._building.acquire(blocking=False):
            threading.Thread(target=self._build, args=(pgvector,), daemon=True).start()

    def _build(self, pgvector: Pgvector) -> None:
        try:
            url, options = address_of(self._pool)
            own: dict[str, Any] = {
                "autocommit": True,
                "row_factory": tuple_row,
                "cursor_factory": psycopg.Cursor,
            }
            with psycopg.connect(url, **options | own) as connection:
                _create(connection, pgvector.table_schema, pgvector.missing_indexes)
        except psycopg.Error as error:
            logger.warning(
                "Cannot index b4tui_memories, so recall by meaning compares every record: %s",
                first_line(error),
            )
        finally:
            self._next_try[pgvector.dimensions] = time.monotonic() + RETRY_S
            self._building.release()


def _create(connection: Connection, schema: str, indexes: Mapping[str, str]) -> None:
    """Create the indexes, unless another process is doing so."""
    table = f"{schema}.b4tui_memories"
    lock = connection.execute("SELECT pg_try_advisory_lock(hashtext(%s))", (f"{table} indexes",))
    if lock.fetchone() != (True,):
        return
    connection.execute(_BUILD_SETTINGS)
    for name, definition in indexes.items():
        # A build that was cut short leaves an index that is not valid.
        broken = "SELECT FROM pg_index WHERE indexrelid = to_regclass(%s) AND NOT indisvalid"
        if connection.execute(broken, (f"{schema}.{name}",)).rowcount:
            connection.execute(f"DROP INDEX CONCURRENTLY {schema}.{name}")
        connection.execute(
            f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {name} ON {table} {definition}"
        )
