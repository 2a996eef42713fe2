"""The default store: an app's `.b4/memory.sqlite`."""

from __future__ import annotations

from collections.abc import Collection

from b4tui.core.app.folder import App
from b4tui.core.memory.changes import Change, Lookup, commit
from b4tui.core.memory.custom_stores.plain_store import LedgerStore
from b4tui.core.memory.lifecycle import retention
from b4tui.core.memory.records import Record
from b4tui.core.memory.rows import Row
from b4tui.core.memory.search.algorithm import explain
from b4tui.core.memory.search.conditions import (
    IN_LIST,
    SOURCE_TYPE,
    Where,
    optional,
    starts_with,
    where,
    within,
)
from b4tui.core.memory.search.ranking import Scored
from b4tui.core.memory.settings import DEFAULTS, Settings
from b4tui.core.memory.sqlite.sqlite_apply import apply_staged, stage
from b4tui.core.memory.sqlite.sqlite_search import SqliteCorpus
from b4tui.core.memory.sqlite.tables import (
    MemoryDatabase,
    count_records,
    read_records,
    read_rows,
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


class SqliteMemoryStore(LedgerStore):
    """A `MemoryStore` and a `Ledger`. A `guest` lets the app's runtime finish writing first."""

    def __init__(self, app: App, settings: Settings = DEFAULTS, *, guest: bool = False) -> None:
        self.database = MemoryDatabase.of_app(app)
        self._app = app
        self._settings = settings
        self._guest = guest

    def get(self, id: str) -> Record | None:
        return next(iter(self._select(where("id = ?", id))), None)

    def search(self, query: Search) -> list[Record]:
        return [scored.record for scored in self.explain(query)]

    def explain(self, query: Search) -> list[Scored]:
        """`search`, with the reasons."""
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
            if self._guest:
                wait_for_lull(connection)
            apply_staged(connection)

    def _select(self, condition: Where, order: str = "") -> list[Record]:
        with self.database.snapshot() as connection:
            return list(read_records(connection, condition, order))


def prunable(now: str, namespace_prefix: str) -> Where:
    """What `retention.due` needs to see."""
    mortal = where("(kind = 'episodic' OR expires_at <= ?)", now)
    return mortal & starts_with("namespace", namespace_prefix)
