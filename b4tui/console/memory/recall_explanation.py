"""Running a query as the agent would, and keeping the reasons."""

from __future__ import annotations

from dataclasses import dataclass, replace

from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.memory.query import Query, one_of
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.agent_tools.recall import index_records
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.records import KINDS, STATUSES, Record
from b4tui.core.memory.search.keywords import fragments, tokenize
from b4tui.core.memory.search.ranking import Scored
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import RECALL_LIMIT, Search

SHOWN = 40
_ARGUMENTS = ("kind", "tag", "time", "status")


@dataclass(frozen=True)
class Explanation:
    search: Search
    results: list[Scored]
    """The results, best first, going past the `RECALL_LIMIT` that the agent gets by default."""
    index: list[Record]
    """What the prompt lists, whatever the query."""
    terms: list[str]
    note: str = ""

    def place_in_index(self, record: Record) -> int | None:
        return next((n for n, listed in enumerate(self.index, 1) if listed.id == record.id), None)

    def reaches_agent(self, place: int) -> bool:
        return place <= RECALL_LIMIT and self.search.status == "active"


def explain(
    memory_service: MemoryService, namespace: str, text: str, limit: int = SHOWN
) -> Explanation:
    """Run a recall. `kind:`, `tag:` and `time:FROM..TO` stand for the tool's other arguments."""
    now, store, note = now_iso(), memory_service.origin.store, ""
    search = _search(namespace, Query.parse(text), limit, now)
    terms = [*tokenize(search.query), *fragments(search.query)]
    if terms and memory_service.embed:
        try:
            search = replace(search, embedding=memory_service.embed(search.query, query=True))
        except B4Error as error:
            note = f"The query could not be embedded, so this is by keywords alone. {error}"
    if isinstance(store, SqliteMemoryStore):
        results = store.explain(search)
    else:
        results = [Scored(record) for record in store.search(search)]
    index = index_records(store, namespace, memory_service.settings.index_max_entries, now)
    return Explanation(search, results, index, terms, note)


def _search(namespace: str, query: Query, limit: int, now: str) -> Search:
    def last(field: str) -> str:
        return ["", *query.values(field)][-1]

    since, _, until = last("time").partition("..")
    return Search(
        namespace,
        " ".join(str(term) for term in query.terms if term.field not in _ARGUMENTS),
        one_of("kind", last("kind"), KINDS) if last("kind") else None,
        tuple(query.values("tag")),
        one_of("status", last("status") or "active", STATUSES),
        limit,
        times.resolve(since, now) if since else None,
        times.resolve(until, now) if until else None,
        now,
    )
