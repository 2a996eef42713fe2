"""The default store: an app's `.b4/memory.sqlite`.

B4 does not wait for a lock: a write of its own that meets ours fails. So a change is staged in
temporary tables, and one statement checks and writes it all, with no Python run in between.
"""

from __future__ import annotations

import json
from array import array
from collections.abc import Collection, Iterable, Sequence
from sqlite3 import Connection, IntegrityError

from b4tui.core.app.folder import App
from b4tui.core.memory.changes import Change, ChangeBasedStore, ConflictError, Lookup, commit
from b4tui.core.memory.lifecycle import retention
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.rows import Row
from b4tui.core.memory.search.algorithm import Terms, Vectors, explain
from b4tui.core.memory.search.conditions import (
    IN_LIST,
    SOURCE_TYPE,
    Where,
    any_of,
    has_tag,
    mentions,
    optional,
    starts_with,
    where,
    within,
)
from b4tui.core.memory.search.ranking import Scored
from b4tui.core.memory.settings import DEFAULTS, Settings
from b4tui.core.memory.sqlite.tables import (
    MemoryDatabase,
    count_records,
    has_embeddings,
    read_records,
    read_rows,
    stored_columns,
    wait_for_lull,
)
from b4tui.core.memory.store import Browse, Page, Pruned, Search
from b4tui.core.text.json_text import JsonObject, dump_json

_STATS = {
    "byStatus": "status",
    "byKind": "kind",
    "byNamespace": "namespace",
    "bySourceType": SOURCE_TYPE,
}


# Reading a record's tokens costs about as much as reading this many rows of one token.
_TOKEN_ROWS_PER_RECORD = 6
# With more rows than this, tokens are common, and the newest records soon fill the pool.
_FEW_TOKEN_ROWS = 5_000

_CONFLICT = "changed meanwhile"

_STAGE = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = NORMAL;
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE relied_on (id TEXT PRIMARY KEY);
CREATE TEMP TABLE expected ({columns}, token_count);
CREATE TEMP TABLE removed (id);
CREATE TEMP TABLE written ({columns});
CREATE TEMP TABLE retokenized (id);
CREATE TEMP TABLE new_tokens (memory_id, token);
CREATE TEMP VIEW found AS
    SELECT {columns}, (SELECT count(*) FROM memory_tokens WHERE memory_id = memories.id)
    FROM memories WHERE id IN relied_on;
CREATE TEMP VIEW change AS SELECT 1;
CREATE TEMP TRIGGER apply INSTEAD OF INSERT ON change BEGIN
    SELECT RAISE(ABORT, '{conflict}')
    WHERE EXISTS (SELECT * FROM found EXCEPT SELECT * FROM expected)
       OR (SELECT count(*) FROM found) != (SELECT count(*) FROM expected);
    DELETE FROM memories WHERE id IN removed;
    INSERT INTO memories ({columns}) SELECT * FROM written WHERE true
        ON CONFLICT (id) DO UPDATE SET {updates};
    DELETE FROM memory_tokens WHERE memory_id IN retokenized;
    INSERT INTO memory_tokens (memory_id, token) SELECT * FROM new_tokens;
END;
"""


class SqliteMemoryStore(ChangeBasedStore):
    """A transactional `MemoryStore`. With `write_last`, it lets other writers finish first."""

    def __init__(
        self, app: App, settings: Settings = DEFAULTS, *, write_last: bool = False
    ) -> None:
        self.database = MemoryDatabase.of_app(app)
        self._app = app
        self._settings = settings
        self._write_last = write_last

    def get(self, id: str) -> Record | None:
        return next(iter(self._select(where("id = ?", id))), None)

    def search(self, query: Search) -> list[Record]:
        return [scored.record for scored in self.explain(query)]

    def explain(self, query: Search) -> list[Scored]:
        """The results of `search`, each with the parts of its score."""
        with self.database.snapshot() as connection:
            return explain(SqliteCorpus(connection, query), query, self._settings)

    def list_candidates(self, prefix: str = "") -> list[Record]:
        candidates = where("status = 'candidate'") & starts_with("namespace", prefix)
        return self._select(candidates, "ORDER BY created_at DESC, id")

    def browse(self, query: Browse) -> Page:
        condition = (
            starts_with("namespace", query.namespace_prefix)
            & optional("status = ?", query.status)
            & optional("kind = ?", query.kind)
            & optional(f"{SOURCE_TYPE} = ?", query.source_type)
            & within(query.since, query.until, query.now)
        )
        page = f"ORDER BY updated_at DESC, id LIMIT {query.limit:d} OFFSET {query.offset:d}"
        with self.database.snapshot() as connection:
            records = list(read_records(connection, condition, page))
            return Page(records, count_records(connection, condition))

    def stats(self, namespace_prefix: str = "") -> JsonObject:
        sql, parameters = condition = starts_with("namespace", namespace_prefix)
        with self.database.snapshot() as connection:
            stats: JsonObject = {"total": count_records(connection, condition)}
            for name, column in _STATS.items():
                counts = f"SELECT {column}, count(*) FROM memories WHERE {sql} GROUP BY 1"
                stats[name] = dict(connection.execute(counts, parameters))
        return stats

    def prune(self, now: str, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        def found() -> retention.Due:
            return retention.due(self._select(prunable(now, namespace_prefix)), now, cap)

        return commit(self, lambda draft: retention.prune(draft, found(), now)).counts

    def rows(self, ids: Collection[str]) -> dict[str, Row]:
        with self.database.snapshot() as connection:
            return read_rows(connection, ids)

    def find(self, lookup: Lookup) -> list[Record]:
        condition = where("namespace = ? AND kind = ?", lookup.namespace, lookup.kind)
        condition &= optional("status = ?", lookup.status)
        if lookup.key and lookup.key.isascii() and lookup.key.isidentifier():
            condition &= where(
                f"json_valid(data) AND json_extract(data, ?) {IN_LIST}",
                f"$.{lookup.key}",
                dump_json(list(lookup.values)),
            )
        return self._select(condition)

    def apply(self, change: Change) -> None:
        if not self.database.path.exists():
            self._app.make_state_dirs()
        with self.database.writer() as connection:
            stage(connection, change)
            if self._write_last:
                wait_for_lull(connection)
            apply_staged(connection)

    def _select(self, condition: Where, order: str = "") -> list[Record]:
        with self.database.snapshot() as connection:
            return list(read_records(connection, condition, order))


def prunable(now: str, namespace_prefix: str) -> Where:
    """The condition for the records that `retention.due` must be given."""
    mortal = where("(kind = 'episodic' OR expires_at <= ?)", now)
    return mortal & starts_with("namespace", namespace_prefix)


class SqliteCorpus:
    """The `Corpus` of one search, read from B4's tables."""

    def __init__(self, connection: Connection, search: Search) -> None:
        self._connection = connection
        own = (search.namespace, search.status)
        rest = optional("+kind = ?", search.kind) & within(search.since, search.until, search.now)
        self._scope = where("namespace = ? AND status = ?", *own) & rest
        # A plus keeps SQLite from using that column's index.
        self._scope_as_filter = where("+namespace = ? AND +status = ?", *own) & rest
        self._tagged = any_of([*map(has_tag, search.tags)]) if search.tags else Where()

    def latest(self, time: str, limit: int) -> list[Record]:
        return self._newest(self._scope, time, limit)

    def matching(self, terms: Terms, limit: int) -> list[Record]:
        if terms.texts or self._has_more_rows(terms.tokens, _FEW_TOKEN_ROWS):
            tests = [_has_token(terms.tokens)] if terms.tokens else []
            any_term = any_of([*tests, *map(mentions, terms.texts)])
            return self._newest(self._scope & any_term, "updated_at", limit)
        listed = where(
            f"id IN (SELECT memory_id FROM memory_tokens WHERE token {IN_LIST})",
            dump_json(terms.tokens),
        )
        return self._newest(listed & self._scope_as_filter, "+updated_at", limit)

    def holders(self, terms: Terms, among: Collection[str]) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {token: set() for token in terms.tokens}
        for token, id in self._connection.execute(
            f"SELECT token, memory_id FROM memory_tokens "
            f"WHERE memory_id {IN_LIST} AND +token {IN_LIST}",
            (dump_json(list(among)), dump_json(terms.tokens)),
        ):
            found[token].add(id)
        listed = _one_of(among)
        return found | {text: set(self._ids(listed & mentions(text))) for text in terms.texts}

    def counts(self, terms: Terms) -> tuple[int, dict[str, int]]:
        ids = set(self._ids(self._scope))

        def count(token: str) -> int:
            if self._has_more_rows([token], _TOKEN_ROWS_PER_RECORD * len(ids)):
                return count_records(self._connection, self._scope & _has_token([token]))
            rows = self._ids(where("token = ?", token), "memory_id", "memory_tokens")
            return len(ids.intersection(rows))

        return len(ids), {token: count(token) for token in terms.tokens} | {
            text: count_records(self._connection, self._scope & mentions(text))
            for text in terms.texts
        }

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

    def _newest(self, condition: Where, time: str, limit: int) -> list[Record]:
        order = f"ORDER BY {time} DESC, id LIMIT {limit:.0f}"
        return list(read_records(self._connection, condition & self._tagged, order))

    def _has_more_rows(self, tokens: Sequence[str], than: int) -> bool:
        sql = f"SELECT 1 FROM memory_tokens WHERE token {IN_LIST} LIMIT 1 OFFSET ?"
        return bool(self._connection.execute(sql, (dump_json(tokens), than)).fetchone())

    def _ids(self, condition: Where, column: str = "id", table: str = "memories") -> list[str]:
        """One JSON array is several times quicker to fetch than a row for each id."""
        sql = f"SELECT json_group_array({column}) FROM {table} WHERE {condition.sql}"
        return list(json.loads(self._connection.execute(sql, condition.parameters).fetchone()[0]))


def _has_token(tokens: Sequence[str]) -> Where:
    return where(
        f"EXISTS (SELECT 1 FROM memory_tokens WHERE memory_id = id AND +token {IN_LIST})",
        dump_json(tokens),
    )


def _one_of(ids: Collection[str]) -> Where:
    return where(f"id {IN_LIST}", dump_json(list(ids)))


def stage(connection: Connection, change: Change) -> None:
    """Copy a change into temporary tables, which takes no lock on the file."""
    columns = stored_columns(connection)
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns[1:])
    connection.executescript(
        _STAGE.format(columns=", ".join(columns), updates=updates, conflict=_CONFLICT)
    )

    def fill(table: str, width: int, rows: Iterable[tuple[object, ...]]) -> None:
        connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * width)})", rows)

    width = len(columns)
    written = [row for row in change.after.values() if row]
    retokenized = [row for row in written if row.tokens != _tokens(change.before[row.id])]
    expected = ((*row[:width], len(row.tokens)) for row in change.before.values() if row)
    connection.execute("BEGIN")
    fill("relied_on", 1, ((id,) for id in change.before))
    fill("expected", width + 1, expected)
    fill("removed", 1, ((id,) for id, row in change.after.items() if row is None))
    fill("written", width, (row[:width] for row in written))
    fill("retokenized", 1, ((row.id,) for row in retokenized))
    fill("new_tokens", 2, ((row.id, token) for row in retokenized for token in row.tokens))
    connection.execute("COMMIT")
    # Reading first loads the pages that the write will need.
    connection.execute("SELECT count(*) FROM (SELECT DISTINCT * FROM found)").fetchall()


def apply_staged(connection: Connection) -> None:
    try:
        connection.execute("INSERT INTO change VALUES (1)")
    except IntegrityError as error:
        if str(error) == _CONFLICT:
            raise ConflictError from None
        raise


def _tokens(row: Row | None) -> tuple[str, ...]:
    return row.tokens if row else ()
