"""Reading the items of an app's LangGraph store from its file, with no runtime and no LangGraph."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.storage.sqlite import Database

# The most of a value that is read, since a list holds many.
MAX_VALUE_CHARACTERS = 50_000


def store_file(app: App) -> Path:
    return app.state_dir / "langgraph-store.sqlite"


@dataclass(frozen=True)
class StoreItem:
    namespace: str
    """Its parts, joined by dots, which no part may hold."""
    key: str
    value: str
    """JSON, unless it is `cut`."""
    cut: bool
    updated_at: str
    expires_at: str | None
    """Both in ISO 8601."""


class StoreItems:
    """Every call blocks, and none writes. Reading here does not renew an item."""

    def __init__(self, app: App) -> None:
        self._database = Database(store_file(app), ())

    def namespaces(self) -> dict[str, int]:
        """Each namespace, with the number of its items."""
        rows = self._read("SELECT prefix, count(*) FROM store GROUP BY prefix ORDER BY prefix")
        return {row[0]: row[1] for row in rows}

    def search(self, query: str, limit: int, namespace: str = "") -> list[StoreItem]:
        """The items, by namespace and key, that have each word in their namespace, key or value."""
        words = query.split()
        has_word = "instr(lower(prefix || ' ' || key || ' ' || CAST(value AS TEXT)), lower(?))"
        conditions = ["prefix = ?"] * bool(namespace) + [has_word] * len(words)
        rows = self._read(
            "SELECT prefix, key, substr(CAST(value AS TEXT), 1, ?), "
            "datetime(updated_at) || 'Z', datetime(expires_at) || 'Z' "
            f"FROM store WHERE {' AND '.join(conditions) or 1} ORDER BY prefix, key LIMIT ?",
            [MAX_VALUE_CHARACTERS + 1, *[namespace] * bool(namespace), *words, limit],
        )
        return [
            StoreItem(
                prefix,
                key,
                value[:MAX_VALUE_CHARACTERS],
                len(value) > MAX_VALUE_CHARACTERS,
                updated_at,
                expires_at,
            )
            for prefix, key, value, updated_at, expires_at in rows
        ]

    def _read(self, sql: str, parameters: Sequence[object] = ()) -> list[sqlite3.Row]:
        """No rows until the runtime has made the table, and added the last of these columns."""
        columns = self._database.read("SELECT name FROM pragma_table_info('store')", since=0)
        ready = any(name == "expires_at" for (name,) in columns)
        return self._database.read(sql, parameters, since=0) if ready else []
