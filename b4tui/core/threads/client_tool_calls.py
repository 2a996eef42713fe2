"""The record of tool calls on AG-UI runs, and B4's file of it.

A client's result counts only for an open `client` record. A `server` record holds no result, and
only shows that the call was made.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.memory.b4_formats.times import shift
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.json_text import JsonObject, dump_json

CLIENT_PREFIX = "client_"
"""What a model sees before the name of a client's tool."""

ClientResult = str | list[JsonObject]
"""Text, or AG-UI's content parts."""
AnswerOutcome = Literal["answered", "already_answered", "voided", "missing"]
SettleOutcome = Literal["settled", "already_settled", "missing"]

_IS_OUTSTANDING = "kind = 'client' AND answered_at IS NULL AND voided_at IS NULL"
_ENDED_AT = (
    "CASE kind WHEN 'server' THEN settled_at ELSE coalesce(voided_at, answered_at, expires_at) END"
)

_MIGRATIONS = (
    (
        """CREATE TABLE client_tool_calls (
            thread_id TEXT NOT NULL,
            tool_call_id TEXT NOT NULL,
            interrupt_id TEXT NOT NULL,
            tool_name TEXT NOT NULL,
            run_id TEXT NOT NULL,
            route_id TEXT NOT NULL,
            issued_at TEXT NOT NULL,
            expires_at TEXT,
            answered_at TEXT,
            result TEXT,
            voided_at TEXT,
            PRIMARY KEY (thread_id, tool_call_id)
        )""",
        "CREATE INDEX idx_client_tool_calls_thread ON client_tool_calls(thread_id)",
    ),
    (
        "ALTER TABLE client_tool_calls ADD COLUMN "
        "kind TEXT NOT NULL DEFAULT 'client' CHECK (kind IN ('client', 'server'))",
        "ALTER TABLE client_tool_calls ADD COLUMN settled_at TEXT",
    ),
    ("ALTER TABLE client_tool_calls ADD COLUMN parent_tool_call_id TEXT",),
)
_BY_KEY = "thread_id = ? AND tool_call_id = ?"


@dataclass(frozen=True)
class ToolCallRecord:
    thread_id: str
    tool_call_id: str
    interrupt_id: str
    """`client-` and the call's id, or empty in a `server` record."""
    tool_name: str
    run_id: str
    route_id: str
    """The key of the route that made the call, such as `/chat#agent`."""
    issued_at: str
    expires_at: str | None = None
    answered_at: str | None = None
    result: ClientResult | None = None
    voided_at: str | None = None
    kind: Literal["client", "server"] = "client"
    settled_at: str | None = None
    parent_tool_call_id: str | None = None
    """The `task` call whose subagent made the call."""


_COLUMNS = tuple(field.name for field in fields(ToolCallRecord))


def prune_cutoff(retention_ms: int, ttl_ms: int) -> str:
    """The time before which records may go. A result is kept while other calls may still wait."""
    return shift(now_iso(), -max(retention_ms, ttl_ms))


class SqlToolCallStore:
    """A `ClientToolCallStore` on a SQL table. Every call blocks."""

    _table: str

    def issue(self, record: ToolCallRecord) -> None:
        values = vars(record) | {"result": _encode(record.result)}
        self._write(
            f"INSERT INTO {self._table} ({', '.join(values)}) "
            f"VALUES ({', '.join('?' * len(values))}) ON CONFLICT DO NOTHING",
            *values.values(),
        )

    def get(self, thread_id: str, tool_call_id: str) -> ToolCallRecord | None:
        return next(iter(self._select(_BY_KEY, thread_id, tool_call_id)), None)

    def list_for_thread(self, thread_id: str) -> list[ToolCallRecord]:
        return self._select("thread_id = ?", thread_id)

    def list_outstanding(self, thread_id: str) -> list[ToolCallRecord]:
        return self._select(f"thread_id = ? AND {_IS_OUTSTANDING}", thread_id)

    def answer(
        self, *, thread_id: str, tool_call_id: str, result: ClientResult, at: str
    ) -> tuple[AnswerOutcome, ToolCallRecord | None]:
        won = self._write(
            f"UPDATE {self._table} SET answered_at = ?, result = ? "
            f"WHERE {_BY_KEY} AND {_IS_OUTSTANDING}",
            *(at, _encode(result), thread_id, tool_call_id),
        )
        record = self.get(thread_id, tool_call_id)
        if record is None or record.kind == "server":
            return "missing", None
        return "answered" if won else "voided" if record.voided_at else "already_answered", record

    def void_outstanding(
        self, *, thread_id: str, at: str, tool_call_ids: Collection[str] | None = None
    ) -> int:
        void = f"UPDATE {self._table} SET voided_at = ? WHERE {_IS_OUTSTANDING} AND"
        if tool_call_ids is None:
            return self._write(f"{void} thread_id = ?", at, thread_id)
        return sum(self._write(f"{void} {_BY_KEY}", at, thread_id, id) for id in tool_call_ids)

    def settle(self, *, thread_id: str, tool_call_id: str, at: str) -> SettleOutcome:
        if self._write(
            f"UPDATE {self._table} SET settled_at = ? "
            f"WHERE {_BY_KEY} AND kind = 'server' AND settled_at IS NULL",
            *(at, thread_id, tool_call_id),
        ):
            return "settled"
        record = self.get(thread_id, tool_call_id)
        return "already_settled" if record and record.kind == "server" else "missing"

    def delete_thread(self, thread_id: str) -> None:
        self._write(f"DELETE FROM {self._table} WHERE thread_id = ?", thread_id)

    def prune(self, *, before: str) -> int:
        return self._write(f"DELETE FROM {self._table} WHERE {_ENDED_AT} < ?", before)

    def _select(self, condition: str, *parameters: object) -> list[ToolCallRecord]:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM {self._table} WHERE {condition}"
        rows = self._read(f"{sql} ORDER BY issued_at, tool_call_id", *parameters)
        named = (dict(zip(_COLUMNS, row, strict=True)) for row in rows)
        return [replace(ToolCallRecord(**row), result=_decode(row["result"])) for row in named]

    def _read(self, sql: str, *parameters: object) -> Sequence[Any]:
        """The rows of a query, whose placeholders are `?`."""
        raise NotImplementedError

    def _write(self, sql: str, *parameters: object) -> int:
        """Run a statement, and return the number of rows affected."""
        raise NotImplementedError


class SqliteClientToolCallStore(SqlToolCallStore):
    """`.b4/client-tool-calls.sqlite`. Only `issue` creates the file."""

    _table = "client_tool_calls"

    def __init__(self, app: App) -> None:
        self._database = Database(app.state_dir / "client-tool-calls.sqlite", _MIGRATIONS)

    def _read(self, sql: str, *parameters: object) -> Sequence[Any]:
        if not self._database.path.exists():
            return []
        with self._database.transaction() as connection:  # An older file lacks some columns.
            return connection.execute(sql, parameters).fetchall()

    def _write(self, sql: str, *parameters: object) -> int:
        if not (sql.startswith("INSERT") or self._database.path.exists()):
            return 0
        with self._database.transaction() as connection:
            return connection.execute(sql, parameters).rowcount


def _encode(result: ClientResult | None) -> str | None:
    if isinstance(result, list):
        return dump_json({"$b4": "content-parts", "parts": result}) if result else ""
    return result


def _decode(stored: str | None) -> ClientResult | None:
    with suppress(ValueError, RecursionError):
        match json.loads(stored or ""):
            case {"$b4": "content-parts", "parts": list(parts)} if all(map(_is_part, parts)):
                return parts or ""
    return stored


def _is_part(part: object) -> bool:
    match part:
        case {"type": "text", "text": str()} | {"type": str(), "source": {"value": str()}}:
            return True
    return False
