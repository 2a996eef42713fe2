"""The commands against a bare server, which has only its candidates to show."""

from __future__ import annotations

from collections.abc import Sequence

from b4tui.cli.support.command_runtime import with_runtime
from b4tui.console.memory.catalog import Catalog
from b4tui.console.memory.memory_service import Shown
from b4tui.console.memory.query import Query
from b4tui.console.memory.views.review_queue import NEEDS_APP, ServerReviewer
from b4tui.console.session.target import Target
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Record
from b4tui.core.memory.review import Approval
from b4tui.core.memory.sqlite.tables import scratch_database


def find(target: Target, query: Query, limit: int) -> list[Record]:
    if not all("candidate".startswith(status) for status in query.values("status")):
        raise B4Error(NEEDS_APP)
    return Catalog(scratch_database(_candidates(target)), now_iso()).records(query, limit)


def candidates_named(target: Target, ids: Sequence[str]) -> list[Record]:
    waiting = {record.id: record for record in _candidates(target)}
    if unknown := [id for id in ids if id not in waiting]:
        raise B4Error(f"The server has no candidate {unknown[0]}. {NEEDS_APP}")
    return [waiting[id] for id in ids]


def approve(target: Target, records: Sequence[Record]) -> list[Approval]:
    return with_runtime(target, lambda s: ServerReviewer(s.connection).approve(_shown(records)))


def reject(target: Target, records: Sequence[Record]) -> list[Record]:
    return with_runtime(target, lambda s: ServerReviewer(s.connection).reject(_shown(records)))


def _candidates(target: Target) -> list[Record]:
    return with_runtime(target, lambda services: ServerReviewer(services.connection).candidates())


def _shown(records: Sequence[Record]) -> Shown:
    return {record.id: (record, None) for record in records}
