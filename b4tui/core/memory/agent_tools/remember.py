"""What the agent's `remember` tool does in each write mode, and what it answers."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from b4tui.core.memory.b4_formats import ids
from b4tui.core.memory.b4_formats.javascript import stringify
from b4tui.core.memory.changes import Draft, commit
from b4tui.core.memory.custom_stores.plain_store import transactional
from b4tui.core.memory.identity import Facts, identity_label
from b4tui.core.memory.namespaces import suggested_pattern
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.review import effect_of, fact_ids
from b4tui.core.memory.store import MemoryStore
from b4tui.core.text.json_text import JsonObject

# Parallel tool calls about one thing must see each other, or both facts would be active.
_ONE_AT_A_TIME = threading.Lock()
# Between processes, one writer succeeds in each attempt.
MAX_RIVALS = 100


@dataclass(frozen=True)
class Question:
    """The question of `ask` mode, before a fact is replaced. Nothing has been written."""

    old: Record
    new: Record
    keys: Sequence[str]

    @property
    def detail(self) -> JsonObject:
        """The `detail` of the `memory` approval request that asks this."""
        return {
            "namespace": self.new.namespace,
            "identity": identity_label(self.new, self.keys),
            "oldId": self.old.id,
            "oldContent": self.old.content,
            "newContent": self.new.content,
            "suggestedPattern": suggested_pattern(self.new.namespace),
        }


def refusal(detail: JsonObject) -> str:
    """The tool's answer once the question with this `detail` has been denied."""
    return (
        f'Kept existing memory {detail["oldId"]} ("{detail["oldContent"]}"); '
        "it may not be replaced."
    )


def proposal(
    kind: str,
    namespace: str,
    data: JsonObject,
    now: str,
    *,
    content: str = "",
    tags: Sequence[str] = (),
    confidence: float = 1,
) -> Record:
    """The candidate for a call of `remember` whose `data` has passed the route's schema."""
    appended = kind != "semantic"
    return Record(
        ids.remembered(namespace, data, *([now] if appended else [])),
        kind,
        namespace,
        content or stringify(data),
        data,
        Source("tool", "remember"),
        confidence,
        tuple(tags),
        "candidate",
        now,
        now,
        effective_at=now if appended else None,
    )


def question_for(store: MemoryStore, proposed: Record, keys: Sequence[str]) -> Question | None:
    """The question that `ask` mode would put now, if any."""
    facts = _facts(Draft(transactional(store)), proposed, keys)
    effect, old = effect_of(proposed, facts, proposed.created_at)
    return Question(old, proposed, keys) if old and effect == "superseded" else None


def remember(
    store: MemoryStore,
    proposed: Record,
    keys: Sequence[str],
    writes: str,
    embedding: Embedding | None = None,
    may_replace: str | None = None,
) -> str | Question:
    """The tool's answer. Once a question is allowed, pass its `old.id` as `may_replace`."""
    if proposed.kind == "procedural":
        return "Rejected: procedural memory cannot be written by an agent."

    def action(draft: Draft) -> str | Question:
        if writes == "candidate":
            return _propose(draft, proposed, embedding)
        now = proposed.created_at
        effect, old = effect_of(proposed, _facts(draft, proposed, keys), now)
        if old and effect == "superseded" and writes == "ask" and old.id != may_replace:
            return Question(old, proposed, keys)
        if old:
            draft.rely_on(old)
        if old and effect == "deduped":
            return _refresh(draft, old, proposed, embedding)
        record = replace(proposed, id=_place(draft, proposed, "candidate"), status="active")
        draft.put(record, embedding)
        if old is None:
            return f"Stored memory {record.id}."
        draft.supersede(old.id, record.id)
        return f"Superseded {old.id} with {record.id}."

    with _ONE_AT_A_TIME:
        return commit(transactional(store), action, attempts=MAX_RIVALS)


def _facts(draft: Draft, proposed: Record, keys: Sequence[str]) -> Facts:
    return Facts(draft, lambda _: keys, [proposed])


def _propose(draft: Draft, proposed: Record, embedding: Embedding | None) -> str:
    id = _place(draft, proposed, "candidate", "active")
    held = draft.get(id)
    if held and held.status == "active":
        return f"Memory {id} is already approved; nothing was changed."
    # A candidate that waits may have been edited by its reviewer.
    if held is None:
        draft.put(replace(proposed, id=id), embedding)
    return f"Stored memory candidate {id} (pending approval)."


def _refresh(draft: Draft, old: Record, proposed: Record, embedding: Embedding | None) -> str:
    fresh = {name: getattr(proposed, name) for name in ("content", "confidence", "tags")}
    record = draft.update(old.id, fresh | {"updated_at": proposed.created_at})
    if embedding or record.content != old.content:
        draft.put(record, embedding)
    return f"Updated memory {old.id}."


def _place(draft: Draft, proposed: Record, *statuses: str) -> str:
    """A free id, or that of a live record of the same data with one of these `statuses`."""
    if proposed.kind != "semantic":
        return proposed.id

    def usable(id: str) -> bool:
        held = draft.get(id)
        return held is None or (
            held.status in statuses
            and held.data == proposed.data
            and not held.expired(proposed.created_at)
        )

    return next(filter(usable, fact_ids(proposed.namespace, proposed.data)))
