"""Adding, editing and moving records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from b4tui.core.errors import B4Error
from b4tui.core.memory.b4_formats.javascript import stringify
from b4tui.core.memory.changes import Draft
from b4tui.core.memory.identity import Facts, KeysOf
from b4tui.core.memory.namespaces import with_workspace
from b4tui.core.memory.records import Embedding, Record
from b4tui.core.memory.review import Approval, activate, fact_ids


def add(draft: Draft, record: Record, embedding: Embedding | None, keys_of: KeysOf) -> Approval:
    """Add a person's own record. It needs no review, but is reconciled like any other."""
    candidate = _put_anew(draft, replace(record, status="candidate"), embedding)
    return activate(draft, candidate, Facts(draft.store, keys_of, [candidate]), record.updated_at)


def edit(
    draft: Draft, old: Record, new: Record, embedding: Embedding | None, keys_of: KeysOf
) -> Record:
    """Edit a record, and return the one that now stands for it. `embedding` is of new content.

    B4 stores a fact under a hash of its data, over whatever has that id. So new data gets a new id,
    or the agent's repeating the old data would wipe out the edit.
    """
    stored = draft.row(old.id)
    if stored is None or stored.record != old:
        raise B4Error("Something else changed this record while you were editing it.")
    embedding = stored.embedded if new.content == old.content else embedding
    same_fact = old.kind != "semantic" or stringify(old.data) == stringify(new.data)
    if same_fact or old.status == "superseded":
        draft.put(new, embedding)
        return new
    if old.status == "candidate":
        draft.delete(old.id)
        return _put_anew(draft, new, embedding)
    successor = replace(new, status="candidate", supersedes=(), created_at=new.updated_at)
    successor = _put_anew(draft, successor, embedding)
    facts = Facts(draft.store, keys_of, [successor])
    facts.remove(old)
    active = activate(draft, successor, facts, new.updated_at).record
    draft.supersede(old.id, active.id)
    return draft.require(active.id).record


def move(draft: Draft, records: Sequence[Record], workspace: str, keys_of: KeysOf) -> None:
    """Move records to a workspace. A fact that is there already is later, so it stays active."""
    draft.load(record.id for record in records)
    moved = [
        draft.update(record.id, {"namespace": with_workspace(record.namespace, workspace)})
        for record in records
    ]
    active = [record for record in moved if record.status == "active"]
    facts = Facts(draft.store, keys_of, active)
    for record in active:
        if later := facts.match(record):
            draft.supersede(record.id, later.id)


def _put_anew(draft: Draft, record: Record, embedding: Embedding | None) -> Record:
    free = (id for id in fact_ids(record.namespace, record.data) if draft.row(id) is None)
    record = replace(record, id=next(free))
    draft.put(record, embedding)
    return record
