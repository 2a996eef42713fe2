"""A support desk's memory, and ways to fill and inspect it."""

import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from itertools import count

from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.memory.record_sources import FileOrigin
from b4tui.console.memory.undo import MemoryChangeLog
from b4tui.core.app.description import AppDescription
from b4tui.core.app.routes import Route, RouteMemory
from b4tui.core.memory.agent_tools.remember import proposal
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.settings import DEFAULTS
from b4tui.core.memory.sqlite.tables import MemoryDatabase
from b4tui.core.memory.store import Browse, browse_all
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets

SUPPORT = "workspace=app|route=/support"
STOCK = "workspace=app|route=/(shop)/stock"
KEYS = ("subject", "predicate")
MEMORY_FILE = """
from pydantic import BaseModel
from b4tui.sdk import Memory

class Fact(BaseModel):
    subject: str
    predicate: str
    value: str

memory = Memory(kind="semantic", scope=["workspace", "route"], schema=Fact)
"""
NOW = "2026-01-02T03:04:05.678Z"

_TEXT = {"type": "string"}
_FACT = {
    "type": "object",
    "properties": {"subject": _TEXT, "predicate": _TEXT, "value": _TEXT},
    "required": ["subject", "predicate", "value"],
}
_SCOPE = ("workspace", "route")
ROUTES = (
    Route(
        "/support",
        "agent",
        "src/app/support/index.py",
        memory=RouteMemory("semantic", _SCOPE, None, _FACT),
    ),
    Route(
        "/stock",
        "agent",
        "src/app/(shop)/stock/index.py",
        memory=RouteMemory("semantic", _SCOPE, ("sku",)),
    ),
)

_seconds = count()


def record(data, kind="semantic", namespace=SUPPORT, content="", **fields):
    """A candidate unless told otherwise. Each is a second younger than the last."""
    made = proposal(kind, namespace, data, times.shift(NOW, 1000 * next(_seconds)), content=content)
    return replace(made, **fields)


def fact(subject, value, status="candidate", **fields):
    data = {"subject": subject, "predicate": "terms", "value": value}
    return record(data, **{"content": f"{subject} terms: {value}", "status": status} | fields)


def insight(text, covered_until=NOW, **fields):
    data = {"insight": text, "coveredUntil": covered_until, "derivedFrom": []}
    return record(data, "reflection", content=text, **fields)


def put(store, *records):
    for each in records:
        store.put(each)
    return records


def service_of(app, origin=None):
    log = MemoryChangeLog(JournalFile.of_app(app, Secrets()))
    return MemoryService(origin or FileOrigin(app, DEFAULTS), log, DEFAULTS, Definitions(ROUTES))


def description_of(app):
    """What a runtime reports of an app with these routes."""
    return AppDescription(ROUTES, {}, app.root / ".env", read_at_ns=time.time_ns() + 10**9)


def sql(app, statement, *parameters):
    with closing(sqlite3.connect(MemoryDatabase.of_app(app).path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def dump(app):
    """Every row of B4's file, and its schema."""
    tables = ("memories", "memory_tokens", "schema_version", "sqlite_master")
    return {table: sorted(sql(app, f"SELECT * FROM {table}"), key=repr) for table in tables}


def active(store, namespace=SUPPORT):
    return sorted(r.content for r in browse_all(store, Browse(namespace, "active")))
