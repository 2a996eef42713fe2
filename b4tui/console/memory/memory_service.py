"""The use cases of an app's memory. Every call blocks, and every change can be undone."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeVar

from b4tui.console.memory import change_wording, editing, export_import
from b4tui.console.memory.catalog import Catalog
from b4tui.console.memory.query import Query
from b4tui.console.memory.record_sources import Origin, origin_of
from b4tui.console.memory.undo import MemoryChangeLog, Undo, plan_undo
from b4tui.console.stores import Stores
from b4tui.core.app.summary import AppSummary
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory import review
from b4tui.core.memory.changes import Change, Draft, TransactionalStore, commit
from b4tui.core.memory.custom_stores.plain_store import transactional
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.identity import Facts
from b4tui.core.memory.lifecycle import retention
from b4tui.core.memory.lifecycle.distill import Batch, consolidations, reflections
from b4tui.core.memory.namespaces import parse_namespace, with_workspace, workspace_name
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.review import Approval, Effect
from b4tui.core.memory.search.conditions import Where, starts_with, where
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.sqlite.sqlite_store import prunable
from b4tui.core.memory.store import NotFoundError
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.quantities import count

T = TypeVar("T")

Shown = Mapping[str, tuple[Record, Effect | None]]
"""By id: a record as the user saw it, and the effect that approving it was said to have."""


class OutdatedError(B4Error):
    def __init__(self) -> None:
        super().__init__(
            "Memory has changed since that was shown, so nothing was done. Look again."
        )


@dataclass(frozen=True, eq=False)
class MemoryService:
    origin: Origin
    change_log: MemoryChangeLog
    settings: Settings
    definitions: Definitions
    embed: Callable[..., Embedding] | None = None
    """The app's embedder. It takes a text, and `query=True` if that is to be searched for."""
    notice: str = ""
    """Why the app's own settings could not be used."""
    one_workspace: bool = False
    """Whether every record should have this app's workspace name: none is shared or overridden."""
    summary: AppSummary | None = None
    """The state of the app that this was opened for."""
    _writing: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def open(
        cls, stores: Stores, journal: JournalFile, previous: MemoryService | None = None
    ) -> MemoryService:
        """The service for the app as it now is, which is `previous` until the config changes."""
        summary = stores.summary()
        if previous and previous.summary == summary:
            return previous
        settings = Settings.from_json(summary.memory)
        return cls(
            origin_of(stores, settings),
            MemoryChangeLog(journal),
            settings,
            Definitions(summary.routes, workspace_name(stores.app)),
            partial(_embed, stores) if "embedder" in summary.stores else None,
            summary.notice,
            one_workspace=not summary.resolves_scope and "memory" not in summary.stores,
            summary=summary,
        )

    @property
    def _store(self) -> TransactionalStore:
        return transactional(self.origin.store)

    @contextmanager
    def catalog(self) -> Iterator[Catalog]:
        with self.origin.snapshot() as connection:
            yield Catalog(connection, now_iso())

    def read(self, query: Callable[[Catalog], T]) -> T:
        with self.catalog() as catalog:
            return query(catalog)

    def get(self, id: str) -> Record:
        if record := self.origin.store.get(id):
            return record
        raise NotFoundError(id)

    def candidates(self) -> list[Record]:
        # The inner query is answered by an index alone.
        waiting = where("rowid IN (SELECT rowid FROM memories WHERE status = 'candidate')")
        return self._matching(waiting)

    def namespaces(self) -> dict[str, int]:
        """Each namespace with its number of records, fullest first. A route's may be empty."""
        counts = self.read(lambda catalog: catalog.counts("namespace", Query()))
        return counts | {name: 0 for name in self.definitions.namespaces if name not in counts}

    def former_workspace(self) -> str | None:
        """An earlier name of the app's folder, under which the agent no longer finds records."""
        if not self.one_workspace:
            return None
        # Three seeks in the index of namespaces, whatever their number.
        own = with_workspace("workspace=", self.definitions.workspace)
        others = (
            "rowid = coalesce((SELECT rowid FROM memories WHERE namespace > 'workspace=' AND "
            "namespace < ?1), (SELECT rowid FROM memories WHERE namespace > ?1 AND namespace < "
            "?1 || '|'), (SELECT rowid FROM memories WHERE namespace >= ?1 || '}' AND namespace < "
            "'workspace>'))"
        )
        found = self._matching(where(others, own))
        return parse_namespace(found[0].namespace)["workspace"] if found else None

    def move_from(self, workspace: str) -> str:
        """Give the records of another workspace name this app's."""
        old, new = with_workspace("workspace=", workspace), self.definitions.workspace
        wanted = where("namespace = ?", old) | starts_with("namespace", f"{old}|")
        records = self._matching(wanted)
        if workspace == new or not records:
            raise B4Error(f'There is nothing to move from "{workspace}". This app is "{new}".')
        summary = f'Moved {count(len(records), "record")} from "{workspace}" to "{new}"'
        keys = self.definitions.keys
        self._change(lambda draft: editing.move(draft, records, new, keys), lambda _: summary)
        return summary

    def effects(self, candidates: Sequence[Record]) -> dict[str, Effect]:
        """The effect that approving each candidate alone would have."""
        facts, now = Facts(self._store, self.definitions.keys, candidates), now_iso()
        return {record.id: review.effect_of(record, facts, now) for record in candidates}

    def preview(self, ids: Sequence[str]) -> list[Approval]:
        """The approvals that `approve` would make of these ids. Nothing is written."""
        return review.approve(Draft(self._store), ids, self.definitions.keys, now_iso())

    def approve(self, ids: Sequence[str], shown: Shown | None = None) -> list[Approval]:
        def action(draft: Draft) -> list[Approval]:
            _require_as_shown(draft, shown)
            approvals = review.approve(draft, ids, self.definitions.keys, now_iso())
            for candidate, effect, _ in approvals if shown else ():
                promised = shown and shown[candidate.id][1]
                if not promised or promised.outline != effect.outline:
                    raise OutdatedError
            return approvals

        return self._change(action, change_wording.approved)

    def reject(self, ids: Sequence[str], shown: Shown | None = None) -> list[Record]:
        def action(draft: Draft) -> list[Record]:
            _require_as_shown(draft, shown)
            return review.reject(draft, ids, now_iso())

        return self._change(
            action, lambda records: change_wording.rejected([r.content for r in records])
        )

    def forget(self, ids: Sequence[str], shown: Shown | None = None) -> str:
        def action(draft: Draft) -> str:
            _require_as_shown(draft, shown)
            contents = [row.content for row in review.forget(draft, ids, now_iso())]
            return f"Forgot {change_wording.named(contents, 'record')}"

        return self._change(action, str)

    def add(self, record: Record) -> Approval:
        self.definitions.check(record)
        embedding = self._embedding(record.content)
        return self._change(
            lambda draft: editing.add(draft, record, embedding, self.definitions.keys),
            change_wording.added,
        )

    def edit(self, old: Record, new: Record) -> Record:
        if new.data != old.data:
            self.definitions.check(new)
        embedding = self._embedding(new.content) if new.content != old.content else None
        return self._change(
            lambda draft: editing.edit(draft, old, new, embedding, self.definitions.keys),
            change_wording.edited,
        )

    def due(self, namespace_prefix: str = "", cap: int | None = None) -> retention.Due:
        now = now_iso()
        records = self._matching(prunable(now, namespace_prefix))
        return retention.due(records, now, self.settings.episodes.cap if cap is None else cap)

    def prune(self, due: retention.Due) -> str:
        summary = f"Pruned {change_wording.pruned(due)}"
        self._change(lambda draft: retention.prune(draft, due, now_iso()), lambda _: summary)
        return summary

    def batches(self, job: Literal["consolidate", "reflect"], namespace_prefix: str) -> list[Batch]:
        wanted = where("(status = 'active' OR kind = 'reflection')")
        wanted &= starts_with("namespace", namespace_prefix)
        records, settings = self._matching(wanted), self.settings.distill
        if job == "reflect":
            return reflections(records, settings.reflect)
        return consolidations(records, settings.consolidate, now_iso())

    def distill(self, batch: Batch, reply: str) -> list[Record]:
        summary = f"Distilled {count(len(batch.records), 'record')} of {batch.namespace}"
        return self._change(
            lambda draft: batch.keep(draft, reply, self.settings.distill, now_iso()),
            lambda _: summary,
        )

    def import_lines(
        self, lines: Sequence[export_import.ImportLine], *, overwrite: bool
    ) -> export_import.Imported:
        return self._change(
            lambda draft: export_import.import_lines(draft, lines, overwrite=overwrite),
            lambda done: f"Imported {count(done.added + done.replaced, 'record')}",
        )

    def plan_undo(self) -> Undo:
        with self._writing:
            return plan_undo(self.change_log, self._store, self.definitions.keys)

    def undo(self, undo: Undo) -> None:
        with self._writing:
            if undo.change.after:
                self._apply(undo.change)
            self.change_log.drop(undo.entry.id)

    def _matching(self, condition: Where) -> list[Record]:
        with self.catalog() as catalog:
            return catalog.matching(condition)

    def _embedding(self, content: str) -> Embedding | None:
        """The embedding, or None if that fails: as in B4, the record is still found by words."""
        try:
            return self.embed(content) if self.embed else None
        except B4Error:
            return None

    def _change(self, action: Callable[[Draft], T], summarise: Callable[[T], str]) -> T:
        def apply(change: Change, result: T) -> None:
            with self.change_log.recording(summarise(result), change):
                self._apply(change)

        with self._writing:
            return commit(self._store, action, apply)

    def _apply(self, change: Change) -> None:
        try:
            self._store.apply(change)
        finally:
            self.origin.invalidate()


def _embed(stores: Stores, text: str, *, query: bool = False) -> Embedding:
    if embedded := stores.embed(text, query=query):
        return Embedding.of(*embedded)
    raise B4Error("The config no longer has an embedder.")


def _require_as_shown(draft: Draft, shown: Shown | None) -> None:
    draft.load(shown or ())
    for id, (record, _) in (shown or {}).items():
        row = draft.row(id)
        if row is None or (row.readable and row.record != record):
            raise OutdatedError
